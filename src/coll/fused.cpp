#include "coll/fused.hpp"

#include <algorithm>
#include <thread>

#include "coll/fused_kernel.hpp"
#include "core/select.hpp"
#include "device/options.hpp"

namespace gpurun::coll {
namespace {

using namespace std::chrono_literals;
using shm::SharedCall;
using Answer = SharedCall::Answer;
using Slot = SharedCall::Slot;
using TimePoint = std::chrono::steady_clock::time_point;

// Programs rely on the root of a small broadcast not waiting for the others. It gives them the time of one copy.
constexpr auto roots_patience = 10us;
// A kernel that took longer than this has waited for its turn.
constexpr auto slower_than_copies = 100us;
constexpr int longest_pause = 1024;

void answer(std::atomic<Answer>& place, bool yes) {
  place.store(yes ? Answer::yes : Answer::no, std::memory_order_release);
}

/// False for no, and if there is no answer by the deadline.
bool says_yes(const SharedCall& shared, const std::atomic<Answer>& place, Idle idle,
              TimePoint deadline = TimePoint::max()) {
  while (place.load(std::memory_order_acquire) == Answer::none) {
    if (shared.has_failed || std::chrono::steady_clock::now() > deadline) return false;
    idle();
  }
  return place == Answer::yes;
}

/// Gives this member's answer, and waits for all the others'.
bool all_say_yes(SharedCall& shared, int rank, std::atomic<Answer> Slot::*question, bool yes, Idle idle) {
  answer(shared.slots()[rank].*question, yes);
  for (const Slot& slot : shared.slots()) yes = says_yes(shared, slot.*question, idle) && yes;
  return yes;
}

/// Whether a member would overwrite its operand while others, who each work for themselves, still read it.
bool overwrites_operand(SharedCall& shared, const Call& call) {
  const auto is_in_place = [](const Slot& slot) {
    return !slot.buffers.is_copy && slot.buffers.send.address == slot.buffers.receive.address;
  };
  return call.kind == Kind::allreduce && FusedKernel::each_fetches(shared, call) &&
         std::ranges::any_of(shared.slots(), is_in_place);
}

bool may_wait_for_a_turn(SharedCall& shared) {
  return core::is_not_worth_a_turn(shared.slots()[0].buffers.block_bytes, device::options()) &&
         std::ranges::any_of(shared.slots(), [](const Slot& slot) { return slot.buffers.takes_turns; });
}

}  // namespace

bool Fused::suits(const Call& call, const SharedCall& shared) {
  if (call.size < 2) return false;
  if (call.kind == Kind::bcast)
    return !shared.spans_gpus || call.size == 2 || call.receives[0].bytes() < worth_spreading;
  if (call.kind == Kind::reduce_scatter) return !call.reduction.has_gaps();
  return call.kind == Kind::allreduce || call.kind == Kind::allgather || call.kind == Kind::alltoall;
}

bool Fused::run(shm::Node& node, SharedCall& shared, std::span<const int> members, const Call& call, Idle idle) {
  Slot& own = shared.slots()[call.rank];
  const int leader = call.kind == Kind::bcast ? call.root : 0;
  FusedBuffers buffers(node, call);
  const bool is_able = working_.is_open() && buffers.describe(own.buffers);
  const bool is_willing = is_able && (call.rank != leader || all_agree(shared, call, idle));
  answer(own.willing, is_willing);
  if (!is_willing) return false;
  if (call.rank != leader) {
    // While the leader decides. The first rank may turn out to be the only worker, whose kernel waits by itself.
    if (call.rank != 0 && !buffers.is_copy()) buffers.make_ready();
    return says_yes(shared, shared.slots()[leader].willing, idle) && work(node, shared, members, call, buffers, idle);
  }
  const auto began = Clock::now();
  const bool is_done = work(node, shared, members, call, buffers, idle);
  // A kernel waits for a turn only if another rank has run one since, which depends on the program.
  if (may_wait_for_a_turn(shared)) {
    last_pause_ = Clock::now() - began > slower_than_copies ? std::min(2 * last_pause_ + 1, longest_pause) : 0;
    calls_to_decline_ = last_pause_;
  }
  return is_done;
}

bool Fused::all_agree(SharedCall& shared, const Call& call, Idle idle) {
  const shm::BufferDescriptor& own = shared.slots()[call.rank].buffers;
  const bool hurries = call.kind == Kind::bcast && own.block_bytes <= core::sent_eagerly;
  const auto deadline = hurries ? Clock::now() + roots_patience : TimePoint::max();
  for (const Slot& slot : shared.slots()) {
    if (&slot.buffers != &own && !says_yes(shared, slot.willing, idle, deadline)) return false;
    if (slot.buffers.block_bytes != own.block_bytes) return false;
  }
  if (overwrites_operand(shared, call)) return false;
  const auto is_elsewhere = [&](const Slot& slot) { return slot.buffers.gpu != own.gpu; };
  const auto is_untestable = [](const Slot& slot) { return slot.buffers.target.seed == 0; };
  if (std::ranges::any_of(shared.slots(), is_elsewhere) && std::ranges::any_of(shared.slots(), is_untestable))
    return false;
  if (!may_wait_for_a_turn(shared) || calls_to_decline_ == 0) return true;
  --calls_to_decline_;
  return false;
}

bool Fused::work(shm::Node& node, SharedCall& shared, std::span<const int> members, const Call& call,
                 FusedBuffers& buffers, Idle idle) {
  FusedKernel kernel(shared, call);
  const bool is_prepared = kernel.prepare(node, members);
  if (!is_prepared) working_.pause();
  const bool ready = is_prepared && (kernel.works_alone() || buffers.make_ready());
  if (!all_say_yes(shared, call.rank, &Slot::ready, ready, idle)) return false;
  try {
    kernel.run();
  } catch (const device::DriverError&) {
    all_say_yes(shared, call.rank, &Slot::finished, false, idle);
    throw;
  }
  if (!all_say_yes(shared, call.rank, &Slot::finished, true, idle))
    throw std::runtime_error("the kernel failed on another rank");
  return true;
}

}  // namespace gpurun::coll
