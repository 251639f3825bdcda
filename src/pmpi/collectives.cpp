#include "pmpi/collectives.hpp"

#include "device/options.hpp"
#include "pmpi/agreement.hpp"
#include "pmpi/all_ranks.hpp"
#include "pmpi/completion.hpp"
#include "pmpi/late_vote.hpp"
#include "pmpi/matching.hpp"
#include "pmpi/own_request.hpp"
#include "pmpi/waiter.hpp"

namespace gpurun::pmpi {

/// Its starts may come in any order among other collectives, so it has a team of its own.
struct PersistentCollective {
  std::unique_ptr<coll::Team> team;
  std::vector<int> members;
  std::optional<coll::Call> call;
  bool leans_to_device;
};

namespace {

using pipeline::Schedule;

void check_outcome(const Schedule& schedule) {
  schedule.check();
  if (schedule.is_truncated()) throw Truncation();
}

/// Stands for a schedule among the tasks that requests wait for.
class ScheduleTask : public core::Task {
 public:
  explicit ScheduleTask(std::shared_ptr<Schedule> schedule) : schedule_(std::move(schedule)) {}

 private:
  bool start(core::Copies&) override {
    if (!schedule_->is_done()) return false;
    check_outcome(*schedule_);
    return true;
  }

  std::shared_ptr<Schedule> schedule_;
};

bool spans_gpus(const coll::Call& call) {
  for (const auto* regions : {&call.sends, &call.receives}) {
    for (const core::Region& region : *regions) {
      if (region.context != nullptr) return !session.node->all_share_gpu_of(*region.context);
    }
  }
  return true;
}

std::shared_ptr<Schedule> start_schedule(shm::JoinedCall shared, const std::vector<int>& members,
                                         const std::optional<coll::Call>& call, bool is_waited_for,
                                         bool avoids_kernels = false) {
  if (!call) {
    shared->has_failed = true;
    throw std::runtime_error("its arguments do not go with those of the other ranks");
  }
  auto plan = (is_reduction(call->kind) ? coll::plan_reduction : coll::plan_movement)(*call, shared->spans_gpus);
  plan.completes_alone = plan.completes_alone || avoids_kernels;
  auto schedule = std::make_shared<Schedule>(*session.node, std::move(shared), members, call->rank, std::move(plan));
  session.engine->start(schedule, is_waited_for);
  return schedule;
}

/// `work` is then complete from the start, and the task says when the operation is.
void wait_for_task_in(Operation& operation, std::shared_ptr<core::Task> task) {
  operation.outcome = {{}, false};
  operation.is_copying = true;
  operation.task = std::move(task);
  runtime.tasks.add(operation.task);
}

/// One call, until it is known who does it.
class Decision {
 public:
  Decision(const Collective& arguments, bool is_blocking) : arguments_(arguments), is_blocking_(is_blocking) {
    if (session.node == nullptr) return;
    const Exclusive exclusive;
    named_ = runtime.communicators.find(arguments.comm);
    if (named_ == nullptr) return;
    const int size = named_->learn_size();
    // The MPI does these as quickly as a plan, and their copies do not queue behind a kernel that fills the GPU.
    const bool has_all_blocks = arguments.kind == coll::Kind::allgather || arguments.kind == coll::Kind::alltoall ||
                                arguments.kind == coll::Kind::reduce_scatter;
    is_small_ = arguments.is_uniform &&
                arguments.block_bytes(named_->own_rank()) * (has_all_blocks ? size : 1) <= session.node->staged_limit();
    if (!is_small_ || (is_blocking && coll::Fused::may_suit_if_small(arguments.kind))) team_ = named_->team();
  }

  [[nodiscard]] bool has_team() const { return team_ != nullptr; }

  /// True if the call stays within the node, which is then so for all members.
  bool is_for_node() {
    if (!has_team()) return false;
    const bool may_claim = !device::surely_no_driver() &&
                           leans_to_device(arguments_, named_->own_rank(), named_->size()) && !members().empty();
    if (is_small_) {
      may_claim ? try_small() : team_->pass_unclaimed();
    } else {
      shared_ = may_claim ? claim() : team_->pass();
      if (shared_ && !may_claim) describe_or_fail();
    }
    return is_done_ || shared_ != nullptr;
  }

  int run() {
    if (is_done_) return reaping(MPI_SUCCESS);
    const auto schedule = start_schedule(std::move(shared_), members(), call_, true, is_small_);
    for (Waiter waiter; !schedule->is_done();) waiter.idle();
    check_outcome(*schedule);
    return reaping(MPI_SUCCESS);
  }

  int start(MPI_Request* request) {
    auto schedule = start_schedule(std::move(shared_), members(), call_, false);
    *request = request_for(std::make_shared<ScheduleTask>(std::move(schedule)), arguments_.comm);
    return MPI_SUCCESS;
  }

  void make_persistent(MPI_Request request) {
    if (!has_team() || !(members().empty() ? team_->pass() : team_->claim(false))) return;
    const Exclusive exclusive;
    const int rank = named_->own_rank();
    constexpr uint64_t persistent_calls = 1;
    auto team = coll::Team::enter(*session.node, named_->next_child(persistent_calls), rank, named_->size());
    if (!team) return;
    Operation* known = runtime.operations.find(request);
    Operation& operation =
        known != nullptr ? *known : runtime.operations.add(request, Operation::Role::collective, true);
    operation.named = named_;
    operation.collective =
        std::make_shared<PersistentCollective>(PersistentCollective{std::move(team), named_->node_members()});
    operation.collective->call = describe(arguments_, rank, named_->size());
    operation.collective->leans_to_device =
        operation.collective->call && leans_to_device(arguments_, rank, named_->size());
  }

  /// Makes the MPI's own call.
  template <class Call>
  int leave_to_mpi(Call call) {
    int code = MPI_SUCCESS;
    try {
      code = call();
    } catch (const Raised& raised) {
      code = raised.code;
    }
    if (code != MPI_SUCCESS && has_team()) take_back_if_rejected(*team_, code);
    return code;
  }

  /// For the report, in case the call goes through host memory.
  void blame() {
    if (!core::slow_paths::wanted) return;
    const bool is_near = (has_team() || is_small_) && !members().empty();
    core::slow_paths::blame(named_ == nullptr ? why_without_bypass()
                            : !is_near        ? why_far()
                            : is_small_       ? SlowReason::small
                                              : SlowReason::unsuited_collective);
  }

 private:
  const std::vector<int>& members() {
    const Exclusive exclusive;
    return named_->node_members();
  }

  [[gnu::noinline]] shm::JoinedCall claim() {
    try {
      call_ = describe(arguments_, named_->own_rank(), named_->size());
    } catch (const std::exception&) {
      // The others hear of it, and do not wait for this rank.
      if (const auto shared = session.serves_trusted ? team_->claim(false) : team_->pass()) shared->has_failed = true;
      throw;
    }
    if (!call_) return team_->pass();
    const bool spans = spans_gpus(*call_);
    if (is_blocking_ && arguments_.is_uniform && coll::Fused::suits(*call_, spans) && fuse() == coll::Answer::yes)
      return nullptr;
    // The MPI would give other bits, so with mixed memory it must not matter who comes first.
    if (is_blocking_ && is_reduction(call_->kind) && call_->reduction.depends_on_order()) {
      Waiter waiter;
      team_->wait_for_all([&] { waiter.idle(); });
    }
    return team_->claim(spans);
  }

  [[gnu::noinline]] void try_small() {
    try {
      if (named_->size() > 1 && !device::options().own_share && !session.node->use_several_gpus(members()))
        call_ = describe(arguments_, named_->own_rank(), named_->size());
    } catch (...) {  // Staging meets the same, and reports it.
    }
    const coll::Answer outcome = call_ ? fuse() : coll::Answer::no;
    if (outcome == coll::Answer::no) shared_ = team_->pass();
    if (outcome == coll::Answer::not_now) shared_ = team_->claim(false);
  }

  coll::Answer fuse() {
    Waiter waiter;
    const auto idle = [&] { waiter.idle(); };
    const coll::Answer outcome = named_->fused.run({*session.node, *team_, members(), idle}, call_.value(), is_small_);
    is_done_ = outcome == coll::Answer::yes;
    return outcome;
  }

  [[gnu::noinline]] void describe_or_fail() {
    try {
      call_ = describe(arguments_, named_->own_rank(), named_->size());
    } catch (...) {
      shared_->has_failed = true;
      throw;
    }
  }

  const Collective& arguments_;
  bool is_blocking_;
  Communicator* named_ = nullptr;
  coll::Team* team_ = nullptr;
  bool is_small_ = false;
  /// As a fused call.
  bool is_done_ = false;
  shm::JoinedCall shared_;
  std::optional<coll::Call> call_;
};

}  // namespace

void take_back_if_rejected(coll::Team& team, int code) {
  const std::array rejections{MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_ROOT, MPI_ERR_OP, MPI_ERR_ARG};
  if (std::ranges::count(rejections, class_of(code)) != 0) team.take_back();
}

MPI_Request request_for(std::shared_ptr<core::Task> task, MPI_Comm comm) {
  const Exclusive exclusive;
  MPI_Request request = completed_request();
  Communicator* named = runtime.communicators.find(comm);
  wait_for_task_in(runtime.operations.add(request, Operation::Role::collective, false, named), std::move(task));
  return request;
}

int run_collective(const Collective& arguments, Trust trust, const StagedCall& staged) {
  if (session.agrees && run_by_agreement(arguments, trust)) return reaping(MPI_SUCCESS);
  Decision decision(arguments, true);
  if (decision.is_for_node()) return decision.run();
  const auto is_on_host = [](const Collective::Side& side) {
    return side.buffer == MPI_IN_PLACE || (side.count >= 0 && surely_on_host({side.buffer, side.count, side.type}));
  };
  if (!serves(trust) || (is_on_host(arguments.to) && is_on_host(arguments.from)))
    return decision.leave_to_mpi([&] { return then_reap(staged.proceed); });
  decision.blame();
  return decision.leave_to_mpi([&] { return run_blocking(arguments.comm, staged); });
}

int start_collective(const Collective& arguments, MPI_Request* request, const StagedCall& staged,
                     FunctionRef<Post()> keep) {
  const auto start_plainly = [&] {
    Decision decision(arguments, false);
    if (request != nullptr && decision.is_for_node()) return decision.start(request);
    decision.blame();
    return decision.leave_to_mpi(
        [&] { return run_with_request(arguments.comm, Operation::Role::collective, request, staged); });
  };
  return session.agrees && request != nullptr ? start_by_agreement(arguments, *request, staged, keep, start_plainly)
                                              : start_plainly();
}

int init_collective(const Collective& arguments, MPI_Request* request, const StagedCall& staged) {
  Decision decision(arguments, false);
  decision.blame();
  const int code = run_persistent(arguments.comm, request, staged);
  if (code == MPI_SUCCESS) decision.make_persistent(*request);
  return code;
}

bool start_within_node(Operation& operation) {
  const auto& [team, members, call, leans_to_device] = *operation.collective;
  shm::JoinedCall shared = leans_to_device && call ? team->claim(spans_gpus(*call)) : team->pass();
  if (!shared) return false;
  wait_for_task_in(operation, std::make_shared<ScheduleTask>(start_schedule(std::move(shared), members, call, false)));
  operation.work = completed_request();
  operation.replayed = operation.active = true;
  return true;
}

int barrier(MPI_Comm comm, Proceed proceed) {
  if (owes_votes()) hold_owed_vote(comm);
  Exclusive exclusive;
  Communicator* named = session.node != nullptr ? runtime.communicators.find(comm) : nullptr;
  coll::Team* team = named != nullptr ? named->team() : nullptr;
  const bool polls =
      team != nullptr && session.bypass != nullptr && session.node->has_gpu_users() && named->on_one_node();
  // Programs count on a barrier to move their other messages.
  if (polls) runtime.make_mpi_progress();
  exclusive.release();
  Waiter waiter;
  return team != nullptr && team->barrier(polls, [&] { waiter.idle(); }) ? reaping(MPI_SUCCESS) : then_reap(proceed);
}

int start_barrier(MPI_Comm comm, Proceed proceed) {
  vote_before_starting(comm);
  return proceed();
}

}  // namespace gpurun::pmpi
