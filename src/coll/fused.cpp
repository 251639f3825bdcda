#include "coll/fused.hpp"

#include <algorithm>

#include "coll/fused_kernel.hpp"
#include "core/select.hpp"
#include "core/traffic.hpp"
#include "device/options.hpp"
#include "shm/prefetch.hpp"

namespace gpurun::coll {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Slot = Team::Slot;
using shm::BufferDescriptor;

// Programs rely on the root of a small broadcast not waiting for the others. It gives them the time of one copy.
constexpr auto roots_patience = 10us;
// A kernel that took longer than this has waited for its turn.
constexpr auto slower_than_copies = 100us;

/// Whether a member would overwrite its operand while others, who each work for themselves, still read it.
bool overwrites_operand(const Team& team, const Call& call) {
  const auto is_in_place = [](const BufferDescriptor& each) {
    return !each.is_copy && each.send.address == each.receive.address;
  };
  return call.kind == Kind::allreduce && FusedKernel::each_fetches(team) && team.any_buffers(is_in_place);
}

/// Only where the plan that takes its place has no kernels, or each call would wait for more turns than the last.
bool may_wait_for_a_turn(const Team& team, const Call& call) {
  const bool sends_blocks = call.kind == Kind::alltoall || call.kind == Kind::reduce_scatter;
  return core::is_not_worth_a_turn(call.receives[0].bytes() * (sends_blocks ? call.size - 1 : 1), device::options()) &&
         team.any_buffers([](const BufferDescriptor& each) { return each.takes_turns; });
}

bool must_keep_bits(const Call& call, bool is_small) {
  return is_small && call.kind == Kind::allreduce && call.reduction.depends_on_order();
}

}  // namespace

bool Fused::suits(const Call& call, bool spans_gpus) {
  if (call.size < 2) return false;
  if (call.kind == Kind::bcast) return !spans_gpus || call.size == 2 || call.receives[0].bytes() < worth_spreading;
  if (call.kind == Kind::reduce_scatter) return !call.reduction.has_gaps();
  return call.kind == Kind::allreduce || call.kind == Kind::allgather || call.kind == Kind::alltoall;
}

Answer Fused::run(const Group& group, const Call& call, bool is_small) {
  Team& team = group.team;
  const int leader = call.kind == Kind::bcast ? call.root : 0;
  FusedBuffers buffers(group.node, call, is_small);
  Answer agreed = offer(group, call, buffers);
  const bool leads = call.rank == leader;
  if (!leads) team.answer(&Slot::willing, agreed);
  // While the answers travel. The first rank may turn out to be the only worker, whose kernel waits by itself.
  const bool is_ready =
      agreed == Answer::yes && (is_small || (call.rank != 0 && !leads)) && !buffers.is_copy() && buffers.make_ready();
  if (is_ready && call.rank != 0) team.answer(&Slot::ready_for_one_worker, Answer::yes);
  if (agreed != Answer::no)
    agreed = leads ? decide(group, call, is_small, agreed) : team.answer_of(leader, &Slot::willing, group.idle);
  if (leads) team.answer(&Slot::willing, agreed);
  if (agreed == Answer::yes) {
    const bool is_timed = !is_small && leads && may_wait_for_a_turn(team, call);
    const auto began = is_timed ? Clock::now() : Clock::time_point();
    const bool is_done = work(group, call, buffers);
    if (is_small) small_pause_.note(!is_done);
    if (is_timed) turn_pause_.note(Clock::now() - began > slower_than_copies);
    if (is_done) return Answer::yes;
    agreed = must_keep_bits(call, is_small) ? Answer::not_now : Answer::no;
  }
  if (agreed != Answer::no) return agreed;
  // The MPI may reject the call, and its number be used again.
  for (const Team::Question question : {&Slot::willing, &Slot::ready_for_one_worker}) team.answer(question, Answer::no);
  return Answer::no;
}

Answer Fused::offer(const Group& group, const Call& call, FusedBuffers& buffers) {
  const bool is_small = buffers.is_small();
  const bool keeps_bits = must_keep_bits(call, is_small);
  // Where ranks take turns, their own kernels would often make it late, and a plan is slower than the MPI.
  const core::Context* context = call.receives[0].context;
  if (keeps_bits && (context == nullptr || !context->under_mps())) return Answer::no;
  const bool declines = (is_small && small_pause_.holds()) || !working_.is_open();
  BufferDescriptor* own = group.team.own_buffers();
  if (own == nullptr || (declines && !keeps_bits)) return Answer::no;
  const Answer able = std::min(buffers.describe(*own), declines ? Answer::not_now : Answer::yes);
  return able == Answer::not_now && !keeps_bits ? Answer::no : able;
}

Answer Fused::decide(const Group& group, const Call& call, bool is_small, Answer own) {
  Team& team = group.team;
  const BufferDescriptor& leaders = team.buffers_of(call.rank);
  const bool hurries = call.kind == Kind::bcast && leaders.block_bytes <= core::sent_eagerly;
  const auto deadline = hurries ? Clock::now() + roots_patience : Team::TimePoint::max();
  for (int rank = 0; rank < call.size; ++rank) {
    if (rank != call.rank) own = std::min(own, team.answer_of(rank, &Slot::willing, group.idle, deadline));
    if (own == Answer::no) return own;
    shm::prefetch(team.buffers_of(rank));
  }
  const bool spans_gpus = team.any_buffers([&](const auto& each) { return each.target.gpu != leaders.target.gpu; });
  if (team.any_buffers([&](const auto& each) { return each.block_bytes != leaders.block_bytes; })) return Answer::no;
  if (is_small) return spans_gpus || team.buffers_of(0).wants_own_share ? Answer::no : own;
  const bool is_untestable = spans_gpus && team.any_buffers([](const auto& each) { return each.target.seed == 0; });
  if (is_untestable || overwrites_operand(team, call)) return Answer::no;
  return may_wait_for_a_turn(team, call) && turn_pause_.holds() ? Answer::no : own;
}

bool Fused::work(const Group& group, const Call& call, FusedBuffers& buffers) {
  Team& team = group.team;
  FusedKernel kernel(team, call, buffers.is_small());
  const bool is_prepared = kernel.prepare(group.node, group.members);
  if (!is_prepared) working_.pause();
  const bool is_ready = is_prepared && (kernel.follows_default_stream() || buffers.make_ready());
  const auto are_all = [&](Team::Question question) {
    return team.least_answer(question, is_ready ? Answer::yes : Answer::no, group.idle) == Answer::yes;
  };
  // The first answers were mostly given early. Before anyone leaves, the second show that nobody reads descriptors.
  if (!(kernel.has_one_worker() && are_all(&Slot::ready_for_one_worker)) && !are_all(&Slot::ready)) return false;
  Answer outcome = Answer::no;
  std::exception_ptr failure;
  try {
    outcome = kernel.run() ? Answer::yes : Answer::not_now;
  } catch (const device::DriverError&) {
    failure = std::current_exception();
  }
  outcome = team.least_answer(&Slot::finished, outcome, group.idle);
  if (outcome == Answer::not_now) return false;
  team.count_as_done();
  if (failure) std::rethrow_exception(failure);
  if (outcome == Answer::no) throw std::runtime_error("the kernel failed on another rank");
  core::traffic::add(core::traffic::Path::kernel, call.receives[0].bytes());
  return true;
}

}  // namespace gpurun::coll
