#include "p2p/outbox.hpp"

#include "base/log.hpp"
#include "core/slow_paths.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"

namespace gpurun::p2p {
namespace {

using core::Protocol;
using core::sent_eagerly;
using core::slow_paths::blame;
using shm::Descriptor;
using State = Descriptor::State;

constexpr size_t most_envelopes = size_t{1} << 16;

int64_t pool_bytes() { return static_cast<int64_t>(device::options().device_pool); }

std::chrono::microseconds time_to_spill(int64_t bytes) {
  constexpr int64_t bytes_a_microsecond = 2000;
  return std::chrono::microseconds(bytes / bytes_a_microsecond);
}

// Waiting about as long as it would take to move the payload to host memory limits the cost of a wrong guess.
std::chrono::microseconds patience_for(int64_t bytes, int64_t sends) {
  const int64_t for_small_ones = std::min<int64_t>(12 + 8 * sends, 1000);
  return std::chrono::microseconds(bytes > sent_eagerly ? 1000 : for_small_ones) + time_to_spill(bytes);
}

}  // namespace

Outbox::Outbox(shm::Node& node, pipeline::Engine& engine)
    : sender_(node, engine),
      self_(node.member(node.self())),
      rules_(core::message_rules(device::options())),
      short_sends_{.up_to = core::beats_two_turns(device::options())},
      long_sends_{.above = int64_t{1} << 20, .up_to = pool_bytes() / 2} {
  for (int slot = shm::Node::descriptor_slots; slot-- > 0;) unused_.push_back(slot);
}

void Outbox::count_empty(const shm::Envelope& envelope) {
  if (self_.closed) return;
  ++empties_[envelope];
  if (empties_.size() <= most_envelopes) return;
  log::explain_once("envelopes",
                    "empty messages have used over 65536 tags, so device buffers now travel inside MPI messages");
  self_.closed = true;
  empties_ = {};
}

// Programs repeat their bursts, and one that went half each way would be slower than either.
int64_t Outbox::add_to(Burst& burst, int64_t bytes) {
  int64_t open = 0;
  for (const int slot : used_) open += slots_[slot].is_released ? 0 : burst.counted(self_.descriptors[slot].bytes);
  if (open == 0) burst.last_bytes = burst.bytes;
  burst.bytes = open + burst.counted(bytes);
  return std::max(burst.bytes, burst.last_bytes);
}

std::optional<Placement> Outbox::place(Outgoing message) {
  const core::Region& payload = message.payload;
  const bool takes_turns = core::host_memory_saves_turns(payload);
  const core::Key key{payload.bytes(), message.is_blocking, takes_turns,
                      takes_turns && !message.is_blocking ? add_to(short_sends_, payload.bytes()) : 0,
                      message.is_in_exchange};
  message.overflows_pool = !message.is_blocking && long_sends_.counted(payload.bytes()) > 0 &&
                           add_to(long_sends_, payload.bytes()) > pool_bytes() / 4 * 3;
  for (const core::Rule& rule : rules_) {
    if (!rule.fits(key)) continue;
    if (rule.reason) blame(*rule.reason);
    if (rule.protocol == Protocol::staged) break;
    if (unused_.empty()) {
      blame(SlowReason::crowded);
      break;
    }
    message.takes_any_allocation = rule.takes_any_allocation;
    if (auto placed = placer_of(rule.protocol)(sender_, message)) return placed;
  }
  return std::nullopt;
}

std::optional<Outbox::Transfer> Outbox::start(const Route& route, const core::Region& payload, bool is_blocking,
                                              std::shared_ptr<const void> layout_owner, bool is_in_exchange) {
  blame(SlowReason::no_gpu_path);
  // An MPI may buffer a blocking send to oneself, whose receive comes later.
  const bool is_left_to_mpi = route.member == sender_.node.self() && is_blocking;
  if (is_left_to_mpi || self_.closed || !sender_.node.member(route.member).takes_messages) return std::nullopt;
  reclaim_slots();
  auto placed = place({payload, route.member, is_blocking, is_in_exchange, false, layout_owner});
  if (!placed) return std::nullopt;
  const int slot = unused_.back();
  Descriptor& descriptor = self_.descriptors[slot];
  const bool is_on_gpu = placed->state != State::in_eager_pool;
  if (is_on_gpu && !placed->schedule) descriptor.target = sender_.node.peers.target_in(*payload.context);

  // Nothing fails from here on.
  unused_.pop_back();
  used_.push_back(slot);
  slots_[slot] = {route.member, false, is_on_gpu, placed->written, std::move(placed->memory), placed->schedule};
  slots_[slot].payload = payload;
  if (placed->state == State::held) slots_[slot].copied_memory = std::move(layout_owner);
  sender_.progress_thread.note_source(
      slot, placed->schedule ? payload : core::stretch(placed->exported.address, payload.bytes(), payload.context));
  descriptor.envelope = {route.envelope.context_id, route.own_rank, route.envelope.tag};
  descriptor.sequence = sequence_++;
  descriptor.empties_before = empties_of(empties_, route.envelope);
  descriptor.all_empties_before = self_.empties_begun;
  descriptor.bytes = payload.bytes();
  descriptor.offset = placed->offset;
  descriptor.is_pipelined = placed->schedule != nullptr;
  descriptor.exported = placed->exported;
  descriptor.started_slowly = false;
  descriptor.has_failed.store(false, std::memory_order_relaxed);
  descriptor.read = {};
  descriptor.written.store(placed->written.fence(), std::memory_order_relaxed);
  descriptor.state.store(placed->written.has_fence() ? placed->state : State::preparing, std::memory_order_release);
  shm::Node::Member& receiver = sender_.node.member(route.member);
  receiver.announcements[sender_.node.self()][slot / 64] |= uint64_t{1} << (slot % 64);
  ++receiver.announced;
  return slot;
}

// Asking about the default stream takes about as long as the match message's way, so the two overlap.
void Outbox::hand_over(Transfer transfer) {
  Descriptor& descriptor = self_.descriptors[transfer];
  Slot& slot = slots_[transfer];
  if (descriptor.state == State::held) return sender_.held.add({&descriptor, slot.payload, &slot.written});
  if (descriptor.state != State::preparing || !slot.is_read_on_gpu) return;
  try {
    slot.written = device::FinishFlag::of(*slot.payload.context).record_default_stream(slot.payload.lowest());
    descriptor.written.store(slot.written.fence(), std::memory_order_relaxed);
    descriptor.state.store(State::on_gpu, std::memory_order_release);
  } catch (const device::DriverError& failure) {
    log::error(std::string("a message cannot be handed to its receiver: ") + failure.what());
    descriptor.fail();
  }
}

void Outbox::withdraw(Transfer transfer) {
  slots_[transfer].is_released = may_reclaim_ = true;
  cancel_pieces(transfer);
  self_.descriptors[transfer].state = State::withdrawn;
  // So that the receiver looks again.
  ++sender_.node.member(slots_[transfer].member).announced;
}

bool Outbox::waits_for_receiver(Transfer transfer) const {
  return slots_[transfer].is_read_on_gpu && self_.descriptors[transfer].bytes > sent_eagerly;
}

bool Outbox::waits_for_sender(Transfer transfer) const { return self_.descriptors[transfer].state == State::preparing; }

bool Outbox::has_been_read(int slot) const {
  const Descriptor& descriptor = self_.descriptors[slot];
  const shm::Node& node = sender_.node;
  return descriptor.state == State::finished && (node.has_passed(descriptor.read) || node.has_failed(descriptor.read));
}

void Outbox::reclaim_slots() {
  if (!std::exchange(may_reclaim_, false)) return;
  std::erase_if(used_, [&](int slot) {
    if (!slots_[slot].is_released) return false;
    if (!has_been_read(slot)) {
      may_reclaim_ = true;
      return false;
    }
    slots_[slot] = {};
    unused_.push_back(slot);
    return true;
  });
}

bool Outbox::is_released(Transfer transfer) {
  end_burst();
  may_reclaim_ = true;
  Slot& slot = slots_[transfer];
  Descriptor& descriptor = self_.descriptors[transfer];
  try {
    if (!slot.written.has_passed()) return false;
  } catch (const device::DriverError&) {
    slot.is_released = true;
    if (descriptor.state == State::preparing) descriptor.fail();
    throw;
  }
  if (descriptor.state == State::held) return false;
  slot.copied_memory.reset();
  if (descriptor.state == State::preparing) descriptor.state = State::in_eager_pool;
  const State state = descriptor.state;
  if (slot.pieces) {
    slot.is_released = slot.pieces->is_done();
    if (slot.is_released) slot.pieces->check();
    return slot.is_released;
  }
  if (slot.is_read_on_gpu && state != State::spilled && state != State::failed && !has_been_read(transfer))
    return false;
  slot.is_released = true;
  // Later messages of its burst may be waiting for the bounce buffer.
  if (slot.is_read_on_gpu && has_been_read(transfer)) slot.memory.reset();
  if (descriptor.has_failed) throw std::runtime_error("its payload could not be handed to the receiver");
  if (slot.is_read_on_gpu && descriptor.bytes <= sent_eagerly && descriptor.started_slowly)
    sender_.credit.note_slow_start();
  return true;
}

void Outbox::revoke_if_late(Transfer transfer) {
  Slot& slot = slots_[transfer];
  const Descriptor& descriptor = self_.descriptors[transfer];
  if (descriptor.state != State::on_gpu || !sender_.node.has_passed(descriptor.written)) return;
  if (!slot.deadline) slot.deadline = Clock::now() + patience_for(descriptor.bytes, std::ssize(used_));
  if (Clock::now() <= *slot.deadline) return;
  // One payload in host memory keeps the receiver from the others, which would then all follow it.
  const int64_t beside = descriptor.bytes > sent_eagerly ? unread_bytes_for(slot.member) - descriptor.bytes : 0;
  if (Clock::now() > *slot.deadline + time_to_spill(beside)) revoke(transfer);
}

int64_t Outbox::unread_bytes_for(int member) const {
  int64_t bytes = 0;
  for (const int slot : used_) {
    const Descriptor& descriptor = self_.descriptors[slot];
    if (slots_[slot].member == member && descriptor.state == State::on_gpu) bytes += descriptor.bytes;
  }
  return bytes;
}

// The receiver never comes to the shared call then, so this leaves it in its place.
void Outbox::cancel_pieces(int slot) {
  if (!slots_[slot].pieces) return;
  // It keeps the payload's layout.
  slots_[slot].memory = std::move(slots_[slot].pieces);
  shm::Heap& heap = sender_.node.heap();
  const shm::JoinedCall call(&heap.get<shm::SharedCall>(self_.descriptors[slot].offset), {&heap});
  call->has_failed = true;
}

void Outbox::revoke(int slot) {
  Descriptor& descriptor = self_.descriptors[slot];
  State on_gpu = State::on_gpu;
  if (!descriptor.state.compare_exchange_strong(on_gpu, State::being_moved)) return;
  blame(SlowReason::late_receiver);
  cancel_pieces(slot);
  std::optional<Placement> placed;
  if (descriptor.bytes <= sent_eagerly) {
    sender_.credit.note_revoked();
    const core::Region payload =
        core::stretch(descriptor.exported.address, descriptor.bytes, slots_[slot].payload.context);
    try {
      if (!descriptor.is_pipelined) placed = place_eager(sender_, {payload, slots_[slot].member});
    } catch (const device::DriverError&) {  // The progress thread meets the same failure, and reports it.
    }
  }
  if (!placed) {
    core::slow_paths::note_copy(descriptor.bytes);
    descriptor.state = State::revoked;
    return ProgressThread::wake(self_);
  }
  slots_[slot].copied_memory = std::exchange(slots_[slot].memory, std::move(placed->memory));
  slots_[slot].written = placed->written;
  slots_[slot].is_read_on_gpu = false;
  descriptor.offset = placed->offset;
  descriptor.written = placed->written.fence();
  descriptor.state = State::in_eager_pool;
}

}  // namespace gpurun::p2p
