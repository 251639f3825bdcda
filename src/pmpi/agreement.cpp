#include "pmpi/agreement.hpp"

#include "base/serial_worker.hpp"
#include "pmpi/collectives.hpp"
#include "pmpi/hierarchy.hpp"
#include "pmpi/kernel_operators.hpp"
#include "pmpi/late_vote.hpp"
#include "pmpi/nccl_groups.hpp"
#include "pmpi/vote.hpp"
#include "pmpi/waiter.hpp"

namespace gpurun::pmpi {
namespace {

/// A rank's part in a call that all ranks find large.
struct Proposal {
  int64_t bytes;
  MPI_Datatype type;
  MPI_Op op;
  bool has_device_memory;
  /// False where the MPI takes the pointers itself.
  bool is_served;
  std::optional<coll::Call> call = {};
  std::exception_ptr failure = {};

  void describe_from(const Collective& arguments, const Communicator& named) {
    try {
      call = describe(arguments, named.own_rank(), named.size());
    } catch (const core::Refusal&) {
      if (has_device_memory && is_served) failure = std::current_exception();
    } catch (...) {
      failure = std::current_exception();
    }
    // The MPI reports a truncation.
    if (call && !is_reduction(call->kind) && !call->sends.empty() &&
        call->sends[0].bytes() != call->receives[0].bytes())
      call.reset();
  }
};

class BackgroundCall : public core::Task {
 public:
  void end(std::exception_ptr failure) {
    outcome_ = std::move(failure);
    has_ended_.store(true, std::memory_order_release);
  }

 private:
  bool start(core::Copies&) override {
    if (!has_ended_.load(std::memory_order_acquire)) return false;
    if (outcome_) std::rethrow_exception(outcome_);
    return true;
  }

  std::exception_ptr outcome_;
  std::atomic<bool> has_ended_ = false;
};

}  // namespace

/// What the ranks of one communicator have agreed on. All of them come to its calls in the same order.
class Agreement {
 public:
  explicit Agreement(Communicator& named) : named_(named) {}
  ~Agreement() { set_owes_vote(false); }
  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;

  bool run(const Collective& arguments, Proposal proposal) {
    if (!is_set_up_) {
      wants_it_ = wants_it_ || (proposal.has_device_memory && (proposal.is_served || session.uses_nccl));
      if (is_time_to_ask()) ask();
    }
    if (!hierarchy_ && !nccl_group_) return false;
    proposal.describe_from(arguments, named_);
    Waiter waiter;
    const auto idle = [&] { waiter.idle(); };
    while (!worker_.is_idle()) idle();
    return carry(proposal, false, idle);
  }

  std::optional<MPI_Request> start(const Collective& arguments, Proposal proposal, const StagedCall& staged,
                                   FunctionRef<Post()> keep) {
    if (!is_set_up_) {
      wants_it_ = wants_it_ || proposal.has_device_memory;
      if (is_time_to_ask()) set_owes_vote(true);
    }
    if (!hierarchy_) return std::nullopt;
    proposal.describe_from(arguments, named_);
    if (!hierarchy_->has_threads()) return start_deferred(std::move(proposal), staged, keep);
    auto task = std::make_shared<BackgroundCall>();
    worker_.add([this, task, waiting = std::move(proposal)]() mutable {
      const Nested nested;
      // Its datatypes call the MPI when they go, which the program may end as soon as the task has.
      std::exception_ptr failure = carry_in_background(std::exchange(waiting, {}));
      task->end(std::move(failure));
    });
    return request_for(std::move(task), arguments.comm);
  }

  void hold_owed_vote() {
    if (owes_vote_) ask();
  }

  /// After a large call has been started plainly. `started` ends with its request.
  void offer_to_agree_in_wait(std::vector<MPI_Request> started) {
    // Several in a row, since only the last of those that are in flight together can succeed.
    constexpr uint64_t offers_in_a_row = 16;
    if (!owes_vote_ || !session.agrees_in_waits || large_calls_ - std::bit_floor(large_calls_) >= offers_in_a_row)
      return;
    if (wants_it_) return put_off_vote(named_.handle(), std::move(started));
    // A rank on host memory waits for no more than the MPI would.
    const Nested nested;
    all_wait(named_.handle(), false);
  }

 private:
  void set_owes_vote(bool owes) {
    session.owed_votes += static_cast<int>(owes) - static_cast<int>(std::exchange(owes_vote_, owes));
  }

  /// Ever more seldom, so that a program on host memory pays next to nothing.
  bool is_time_to_ask() {
    constexpr uint64_t longest_pause = 64;
    return std::has_single_bit(++large_calls_) || large_calls_ % longest_pause == 0;
  }

  MPI_Request start_deferred(Proposal proposal, const StagedCall& staged, FunctionRef<Post()> keep) {
    // Now, so that no test has to wait for the GPU.
    core::slow_paths::blame(SlowReason::remote_peer);
    auto buffers = staged.stage(named_.handle());
    if (buffers) buffers->fetch_in_case();
    const auto carry_now = [this, waiting = std::move(proposal)] {
      Waiter waiter;
      return carry(waiting, false, [&] { waiter.idle(); });
    };
    return defer({hierarchy_->whole(), carry_now, keep(), std::move(buffers)}, named_.handle());
  }

  void ask() {
    set_owes_vote(false);
    if (vote(named_.handle(), wants_it_)[0] == 0) return;
    is_set_up_ = true;
    hierarchy_ = Hierarchy::build(named_);
    if (session.uses_nccl) nccl_group_ = name_of_members(named_.handle(), INT32_MAX);
  }

  /// With `is_committed`, it is too late to leave the call to the MPI.
  bool carry(const Proposal& own, bool is_committed, coll::Idle idle) {
    MPI_Comm comm = hierarchy_ ? *hierarchy_->whole() : named_.handle();
    std::optional<NcclOffer> offer;
    if (own.call && nccl_group_) offer.emplace(*nccl_group_, *own.call);
    const auto [any_failed, any_on_device, any_declines, any_refuses_nccl, most_bytes, least_negated] =
        vote(comm, own.failure != nullptr, own.has_device_memory, !own.call || !own.is_served,
             !offer || !offer->is_made(), own.bytes, -own.bytes);
    if (own.failure) std::rethrow_exception(own.failure);
    if (any_failed != 0) throw std::runtime_error("it has failed on another rank");
    if (!own.call || most_bytes != -least_negated) return false;
    if (any_refuses_nccl == 0 && offer && offer->carry(comm, idle)) return true;
    offer.reset();
    if (!hierarchy_ || any_declines != 0 || (any_on_device == 0 && !is_committed)) return false;
    hierarchy_->run(*own.call, own.type, own.op, idle);
    return true;
  }

  std::exception_ptr carry_in_background(const Proposal& proposal) try {
    const auto idle = [] {
      session.engine->advance();
      std::this_thread::yield();
    };
    if (!carry(proposal, true, idle)) throw std::runtime_error("its arguments do not go with those of the other ranks");
    return nullptr;
  } catch (const Raised&) {
    return std::make_exception_ptr(std::runtime_error("the MPI has rejected it"));
  } catch (const std::exception&) {
    return std::current_exception();
  }

  Communicator& named_;
  uint64_t large_calls_ = 0;
  /// This rank has had device memory in a large call.
  bool wants_it_ = false;
  bool owes_vote_ = false;
  bool is_set_up_ = false;
  std::unique_ptr<Hierarchy> hierarchy_;
  std::optional<uint64_t> nccl_group_;
  SerialWorker worker_;
};

namespace {

/// The size of a call that is worth a vote, which all ranks work out alike; else zero.
int64_t bytes_if_large(const Collective& arguments, int size) {
  using coll::Kind;
  // Beyond this, a round's bytes may not fit the MPI's int.
  constexpr int64_t longest_round = int64_t{1} << 30;
  const Collective::Side& to = arguments.to;
  const bool has_blocks =
      arguments.kind == Kind::allgather || arguments.kind == Kind::alltoall || arguments.kind == Kind::reduce_scatter;
  if (!has_blocks && arguments.kind != Kind::bcast && arguments.kind != Kind::reduce &&
      arguments.kind != Kind::allreduce)
    return 0;
  MPI_Count count = arguments.is_uniform ? to.count * (has_blocks ? size : 1) : 0;
  for (int rank = 0; arguments.kind == Kind::reduce_scatter && to.counts && rank < size; ++rank)
    count += to.counts[rank];
  const int64_t bytes = bytes_of(count, to.type);
  const int64_t piece = session.network_piece;
  const int64_t shortest = has_blocks ? size * coll::shortest_part(piece) : 0;
  if (bytes < std::max(piece, shortest) || shortest > longest_round || arguments.root < 0 || arguments.root >= size)
    return 0;
  if (!is_reduction(arguments.kind)) return bytes;
  const auto reduction = reduction_for(to.type, arguments.op);
  return reduction && !reduction->has_gaps() ? bytes : 0;
}

struct Candidate {
  Agreement& agreement;
  Proposal proposal;
};

std::optional<Candidate> as_candidate(const Collective& arguments, bool is_served) {
  const Exclusive exclusive;
  Communicator* named = runtime.communicators.find(arguments.comm);
  const int size = named != nullptr ? named->learn_size() : 1;
  const int64_t bytes = size > 1 ? bytes_if_large(arguments, size) : 0;
  if (bytes == 0 || (!session.uses_nccl && named->on_one_node())) return std::nullopt;
  if (!named->agreement) named->agreement = std::make_shared<Agreement>(*named);
  const bool has_device_memory = !device::surely_no_driver() && leans_to_device(arguments, named->own_rank(), size);
  return Candidate{*named->agreement, {bytes, arguments.to.type, arguments.op, has_device_memory, is_served}};
}

}  // namespace

bool run_by_agreement(const Collective& arguments, Trust trust) {
  const auto candidate = as_candidate(arguments, serves(trust));
  if (!candidate) {
    if (owes_votes() && arguments.kind == coll::Kind::allreduce && arguments.block_bytes(0) > 0)
      hold_owed_vote(arguments.comm);
    return false;
  }
  const Nested nested;
  return candidate->agreement.run(arguments, candidate->proposal);
}

int start_by_agreement(const Collective& arguments, MPI_Request& request, const StagedCall& staged,
                       FunctionRef<Post()> keep, Proceed start_plainly) {
  std::vector<MPI_Request> started = vote_before_starting(arguments.comm);
  const auto candidate = session.spans_nodes ? as_candidate(arguments, true) : std::nullopt;
  if (!candidate) return start_plainly();
  if (const Nested nested; const auto own = candidate->agreement.start(arguments, candidate->proposal, staged, keep)) {
    request = *own;
    return MPI_SUCCESS;
  }
  if (const int code = start_plainly(); code != MPI_SUCCESS) return code;
  started.push_back(request);
  candidate->agreement.offer_to_agree_in_wait(std::move(started));
  return MPI_SUCCESS;
}

void hold_owed_vote(MPI_Comm comm) {
  Exclusive exclusive;
  const Communicator* named = runtime.communicators.find(comm);
  exclusive.release();
  const Nested nested;
  if (named != nullptr && named->agreement) named->agreement->hold_owed_vote();
}

}  // namespace gpurun::pmpi
