#include "pmpi/group_calls.hpp"

#include <thread>

#include "pmpi/completion.hpp"
#include "pmpi/kernel_operators.hpp"
#include "pmpi/own_request.hpp"
#include "pmpi/roles.hpp"

namespace gpurun::pmpi {
namespace {

using staging::Ballot;
using staging::GroupCall;
using Kind = GroupCall::Kind;

/// Keeps the MPI going while this rank waits outside it: a member may need that before it can come to the call.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (!never_done_) return;
    real.Grequest_complete(*never_done_);
    real.Request_free(&*never_done_);
  }

  // Asking about a request that is not complete turns all of an MPI's wheels, which a probe need not.
  void make() {
    if (!never_done_) never_done_ = start_own_request();
    int complete = 0;
    real.Test(&*never_done_, &complete, MPI_STATUS_IGNORE);
    std::this_thread::yield();
  }

 private:
  std::optional<MPI_Request> never_done_;
};

/// One collective call, as its arguments were before any staging.
class Group {
 public:
  Group(Kind kind, Elements from, Elements to, MPI_Comm comm, int root = 0, MPI_Op op = {})
      : call_{.kind = kind, .chair = root}, from_(from), to_(to), comm_(comm), op_(op) {}

  int run(const StagedCall& staged);

 private:
  std::optional<Ballot> cast();
  /// True if the kernels have done the call.
  bool vote();
  std::optional<int> propose(uint64_t name);
  int run_before_meeting(const StagedCall& staged);
  [[nodiscard]] bool on_one_node() const;
  [[nodiscard]] bool on_host() const {
    return surely_on_host(to_) && (from_.buffer == MPI_IN_PLACE || surely_on_host(from_));
  }

  GroupCall call_;
  Elements from_;
  Elements to_;
  MPI_Comm comm_;
  MPI_Op op_;
  Communicator* named_ = nullptr;
  device::Context* context_ = nullptr;
};

bool Group::on_one_node() const {
  const Exclusive exclusive;
  return named_->on_one_node();
}

std::optional<Ballot> Group::cast() {
  if (!may_be_on_device(to_)) return std::nullopt;
  const Roles roles(comm_);
  if (roles.size < 2 || roles.size > device::most_group_members || call_.chair < 0 || call_.chair >= roles.size)
    return std::nullopt;
  if (call_.kind == Kind::allreduce && !choose_operator(to_.type, op_, call_.op, call_.number)) return std::nullopt;
  if (from_.buffer == MPI_IN_PLACE && call_.kind == Kind::alltoall) return std::nullopt;
  const bool blocks = call_.kind == Kind::allgather || call_.kind == Kind::alltoall;
  const Located to = locate({to_.buffer, to_.count * (blocks ? roles.size : 1), to_.type}, comm_);
  staging::Region from = to.region;
  std::optional<Located> apart;
  if (from_.buffer != MPI_IN_PLACE) {
    apart = on_device({from_.buffer, from_.count * (call_.kind == Kind::alltoall ? roles.size : 1), from_.type}, comm_);
    if (!apart || bytes_of(from_.count, from_.type) != call_.block_bytes) return std::nullopt;
    from = apart->region;
  } else if (call_.kind == Kind::allgather) {
    from.base += roles.rank * call_.block_bytes;
    from.count = to_.count;
  }
  context_ = to.region.context;
  return staging::cast_ballot(call_, session.bypass->node.self(), from, to.region);
}

bool Group::vote() {
  staging::Meeting& meeting = *named_->voting.meeting;
  std::optional<Ballot> ballot;
  try {
    ballot = cast();
  } catch (...) {
    meeting.decline();
    throw;
  }
  if (!ballot) {
    meeting.decline();
    return false;
  }
  Progress progress;
  return meeting.vote(*ballot, *context_, [&] { progress.make(); });
}

std::optional<int> Group::propose(uint64_t name) {
  const Roles roles(comm_);
  if (named_->voting.hopeless || roles.rank != call_.chair) return std::nullopt;
  // A broadcast's root does not hear from the others, so it must know beforehand that they have all joined.
  if ((call_.kind == Kind::bcast && !on_one_node()) || !cast()) return std::nullopt;
  return session.bypass->node.propose(name, roles.size);
}

int Group::run_before_meeting(const StagedCall& staged) {
  Communicator::Voting& voting = named_->voting;
  staging::Node& node = session.bypass->node;
  const uint64_t name = staging::mix(named_->name(), ++voting.calls) | 1;
  const auto buffers = on_host() ? nullptr : staged.stage(comm_);
  if (buffers) buffers->fetch();
  const auto proposed = buffers ? propose(name) : std::nullopt;
  const int code = then_reap(staged.proceed);

  bool done = false;
  if (const auto board = node.proposed(name); board && on_one_node()) {
    const Roles roles(comm_);
    voting.meeting.emplace(node, *board, roles.rank, roles.size);
    // A won vote does a reduction again, so that it has the same bits the first time as later.
    done = call_.kind == Kind::allreduce && vote();
  } else if (proposed) {
    node.withdraw(*proposed);
    voting.hopeless = true;
  }
  if (buffers && code == MPI_SUCCESS && !done) buffers->store_and_wait();
  return code;
}

int Group::run(const StagedCall& staged) {
  if (session.bypass != nullptr) {
    const Exclusive exclusive;
    named_ = Communicator::of(comm_);
  }
  call_.block_bytes = named_ != nullptr ? bytes_of(to_.count, to_.type) : 0;
  if (call_.block_bytes <= 0) return run_blocking(comm_, staged);
  if (!named_->voting.meeting) return run_before_meeting(staged);
  if (vote()) return reaping(MPI_SUCCESS);
  return on_host() ? then_reap(staged.proceed) : run_blocking(comm_, staged);
}

}  // namespace

int bcast_in_group(void* buffer, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm, const StagedCall& call) {
  return Group(Kind::bcast, {MPI_IN_PLACE}, {buffer, count, type}, comm, root).run(call);
}

int allreduce_in_group(const void* from, void* to, MPI_Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                       const StagedCall& call) {
  return Group(Kind::allreduce, {from, count, type}, {to, count, type}, comm, 0, op).run(call);
}

int allgather_in_group(Elements from, Elements to, MPI_Comm comm, const StagedCall& call) {
  return Group(Kind::allgather, from, to, comm).run(call);
}

int alltoall_in_group(Elements from, Elements to, MPI_Comm comm, const StagedCall& call) {
  return Group(Kind::alltoall, from, to, comm).run(call);
}

}  // namespace gpurun::pmpi
