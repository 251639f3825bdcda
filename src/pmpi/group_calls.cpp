#include "pmpi/group_calls.hpp"

#include "pmpi/completion.hpp"
#include "pmpi/kernel_operators.hpp"
#include "pmpi/roles.hpp"
#include "staging/group_work.hpp"

namespace gpurun::pmpi {
namespace {

using staging::Ballot;
using staging::GroupCall;
using Kind = GroupCall::Kind;

// A vote makes all members wait for each other, which small broadcasts must not.
constexpr int64_t smallest_exchange = int64_t{32} << 10;
// Where ranks take turns on a GPU, staging less than this is quicker than waiting for a turn.
constexpr int64_t smallest_worth_a_turn = int64_t{128} << 10;
constexpr int most_lost_votes = 16;

/// One collective call, as its arguments were before any staging.
class Group {
 public:
  Group(Kind kind, Elements from, Elements to, MPI_Comm comm, int root = 0, MPI_Op op = {})
      : call_{.kind = kind, .root = root}, from_(from), to_(to), comm_(comm), op_(op) {}

  int run(const StagedCall& staged);

 private:
  [[nodiscard]] bool large_enough() const;
  [[nodiscard]] bool kernel_can();
  Ballot cast();
  /// True if the kernels have done the call.
  bool vote();
  [[nodiscard]] bool all_agree(bool yes) const;
  [[nodiscard]] bool on_one_node() const;

  GroupCall call_;
  Elements from_;
  Elements to_;
  MPI_Comm comm_;
  MPI_Op op_;
  Communicator* named_ = nullptr;
  device::Context* context_ = nullptr;
};

bool Group::large_enough() const {
  const int64_t smallest = call_.kind == Kind::allreduce ? 1 : smallest_exchange;
  return call_.block_bytes >= (named_->voting.time_sliced ? smallest_worth_a_turn : smallest);
}

bool Group::kernel_can() {
  return call_.kind != Kind::allreduce || choose_operator(to_.type, op_, call_.op, call_.number);
}

bool Group::on_one_node() const {
  const Exclusive exclusive;
  return named_->on_one_node();
}

Ballot Group::cast() {
  const Roles roles(comm_);
  if (roles.size < 2 || roles.size > device::most_group_members || call_.root < 0 || call_.root >= roles.size)
    return {};
  const bool blocks = call_.kind == Kind::allgather || call_.kind == Kind::alltoall;
  const auto to = on_device({to_.buffer, to_.count * (blocks ? roles.size : 1), to_.type}, comm_);
  if (!to || (from_.buffer == MPI_IN_PLACE && call_.kind == Kind::alltoall)) return {};
  staging::Region from = to->region;
  std::optional<Located> apart;
  if (from_.buffer != MPI_IN_PLACE) {
    apart = on_device({from_.buffer, from_.count * (call_.kind == Kind::alltoall ? roles.size : 1), from_.type}, comm_);
    if (!apart || bytes_of(from_.count, from_.type) != call_.block_bytes) return {};
    from = apart->region;
  } else if (call_.kind == Kind::allgather) {
    from.base += roles.rank * call_.block_bytes;
    from.count = to_.count;
  }
  context_ = to->region.context;
  return staging::cast_ballot(call_, session.bypass->node.self(), from, to->region);
}

bool Group::all_agree(bool yes) const {
  const int own = static_cast<int>(yes);
  int all = 0;
  check(real.Allreduce(&own, &all, 1, MPI_INT, MPI_MIN, comm_));
  return all != 0;
}

bool Group::vote() {
  Communicator::Voting& voting = named_->voting;
  const Roles roles(comm_);
  const Ballot own = cast();
  std::vector<Ballot> ballots(roles.size);
  check(real.Allgather(&own, sizeof own, MPI_BYTE, ballots.data(), sizeof own, MPI_BYTE, comm_));
  const bool won = staging::unanimous(ballots);
  voting.lost_in_a_row = won ? 0 : voting.lost_in_a_row + 1;
  voting.armed = voting.lost_in_a_row < most_lost_votes;
  if (!won) return false;
  voting.time_sliced = staging::time_sliced(ballots);
  if (!large_enough()) return false;

  staging::GroupWork work(ballots, roles.rank, *context_);
  bool ready = work.prepare();
  if (work.several_workers()) ready = all_agree(ready);
  std::exception_ptr failure;
  try {
    if (ready) work.run();
  } catch (const device::DriverError&) {
    failure = std::current_exception();
  }
  // The least says it all: a kernel that failed, a worker that could not start, or success.
  const int own_result = failure ? -1 : static_cast<int>(ready);
  int result = 0;
  check(real.Allreduce(&own_result, &result, 1, MPI_INT, MPI_MIN, comm_));
  if (failure) std::rethrow_exception(failure);
  if (result < 0) throw std::runtime_error("the kernel failed on another rank");
  voting.hopeless = result == 0;
  return result != 0;
}

int Group::run(const StagedCall& staged) {
  if (session.bypass != nullptr) {
    const Exclusive exclusive;
    named_ = Communicator::of(comm_);
  }
  if (named_ == nullptr || named_->voting.hopeless) return run_blocking(comm_, staged);
  call_.block_bytes = bytes_of(to_.count, to_.type);
  if (!large_enough()) return run_blocking(comm_, staged);
  if (named_->voting.armed) return kernel_can() && vote() ? reaping(MPI_SUCCESS) : run_blocking(comm_, staged);

  staging::Node& node = session.bypass->node;
  const uint64_t proposal = staging::mix(named_->name(), ++named_->voting.calls) | 1;
  const auto buffers = staged.stage(comm_);
  // Only the root's word reaches all members of a broadcast, and it cannot wait to learn whether they have joined.
  const bool heard = buffers && (call_.kind != Kind::bcast || (Roles(comm_).rank == call_.root && on_one_node()));
  const bool proposed = heard && kernel_can() && cast().willing && node.propose(proposal);
  if (buffers) buffers->fetch();
  const int code = then_reap(staged.proceed);
  // A won vote does the call again, so that a reduction has the same bits the first time as later.
  const bool done = code == MPI_SUCCESS && node.proposed(proposal) && on_one_node() && kernel_can() && vote();
  if (proposed) node.withdraw(proposal);
  if (proposed && !on_one_node()) named_->voting.hopeless = true;
  if (buffers && code == MPI_SUCCESS && !done) buffers->store_and_wait();
  return code;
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
