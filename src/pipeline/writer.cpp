#include "pipeline/writer.hpp"

#include "core/slow_paths.hpp"
#include "core/traffic.hpp"
#include "device/device_pool.hpp"
#include "device/options.hpp"

namespace gpurun::pipeline {

using core::Protocol;
using core::slow_paths::blame;
using device::DevicePool;
using shm::Piece;

namespace {

bool may_need_no_kernel(const Writer::Policy& policy) {
  const Settings::Buffers& settings = device::options();
  const uint64_t limit = std::max(settings.shared_gpu_limit, settings.shared_gpu_collective_limit);
  return policy.all_bytes > 0 && (static_cast<uint64_t>(policy.all_bytes) <= limit ||
                                  (policy.is_exchange && policy.received_bytes <= core::beats_two_turns(settings)));
}

}  // namespace

Writer::Writer(Participant& self, const Send& send, shm::Pipe& pipe, Policy policy)
    : self_(self), send_(send), pipe_(pipe), policy_(policy) {
  pipe.readers = send.readers;
  pipe.tag = send.tag;
  pipe.bytes = send.from.bytes;
}

bool Writer::step(int64_t limit) {
  bool has_changed = false;
  for (size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    Piece& piece = pipe_.pieces[index];
    if (slot.state != Slot::State::free) has_changed = tend(slot, piece) || has_changed;
    if (slot.state != Slot::State::free || next_ >= limit) continue;
    piece.first = next_;
    piece.bytes = limit - next_;
    piece.is_wanted_on_host.store(false, std::memory_order_relaxed);
    piece.is_on_host.store(false, std::memory_order_relaxed);
    if (!fill(slot, piece)) continue;
    slot.state = Slot::State::filling;
    next_ += piece.bytes;
    has_changed = true;
  }
  return has_changed;
}

bool Writer::tend(Slot& slot, Piece& piece) {
  if (slot.state != Slot::State::published) {
    if (!slot.done.has_passed()) return false;
    if (slot.host_memory) piece.is_on_host.store(true, std::memory_order_release);
    if (slot.state == Slot::State::filling) piece.unread.store(send_.readers, std::memory_order_release);
    slot.state = Slot::State::published;
    return true;
  }
  if (piece.unread.load(std::memory_order_acquire) == 0) {
    slot = {};
    return true;
  }
  if (slot.host_memory || !piece.is_wanted_on_host) return false;
  if (!copy_to_host(slot, piece, core::stretch(piece.exported.address, piece.bytes, piece.context))) return false;
  blame(SlowReason::no_ipc);
  // No path is quicker to a reader with host memory.
  if (pipe_.is_out_of_reach) core::slow_paths::note_copy(piece.bytes);
  slot.state = Slot::State::copying_to_host;
  return true;
}

bool Writer::fill(Slot& slot, Piece& piece) {
  const core::Region& region = send_.from.region;
  piece.context = region.context;
  piece.exported.address = region.lowest() + send_.from.first + piece.first;
  const bool is_for_others = send_.readers != shm::only(self_.rank);
  const bool saves_turns = core::host_memory_saves_turns(region);
  // A copy within the GPU could be the only part of such a call that waits for a turn.
  const bool avoids_a_turn = saves_turns && may_need_no_kernel(policy_);
  if (!is_for_others && region.dense() && !send_.is_overwritten && !avoids_a_turn) return true;

  static const auto& rules = *new std::vector(core::collective_rules(device::options()));
  blame(policy_.completes_alone ? SlowReason::small : SlowReason::no_ipc);
  if (region.context != nullptr && region.one_context && !policy_.completes_alone && readers_reach_the_gpu()) {
    const core::Key key{.bytes = policy_.all_bytes,
                        .is_blocking = true,
                        .takes_turns = saves_turns,
                        .is_in_exchange = policy_.is_exchange,
                        .received_bytes = policy_.received_bytes};
    for (const core::Rule& rule : rules) {
      if (!rule.fits(key)) continue;
      if (rule.reason) blame(*rule.reason);
      if (rule.protocol == Protocol::eager) break;
      const Outcome outcome =
          rule.protocol == Protocol::zero_copy ? place_zero_copy(slot, piece) : place_in_bounce_buffer(slot, piece);
      if (outcome == Outcome::declined) continue;
      if (outcome == Outcome::placed && is_for_others && !std::exchange(has_target_, true))
        pipe_.target = self_.node.peers.target_in(*region.context);
      return outcome == Outcome::placed;
    }
  }
  constexpr int64_t host_piece_bytes = int64_t{1} << 20;
  piece.bytes = std::min(piece.bytes, host_piece_bytes);
  piece.context = nullptr;
  if (!copy_to_host(slot, piece, send_.from.part(piece.first, piece.first + piece.bytes))) return false;
  if (region.context != nullptr) core::slow_paths::note_copy(piece.bytes);
  return true;
}

bool Writer::readers_reach_the_gpu() const {
  for (Ranks left = send_.readers; left != 0; left &= left - 1) {
    const shm::Node::Member& reader = self_.node.member(self_.member_of[std::countr_zero(left)]);
    if (reader.cannot_import_from[self_.node.self()]) return false;
  }
  return device::options().ipc;
}

Writer::Outcome Writer::place_zero_copy(Slot& slot, Piece& piece) {
  const core::Region& region = send_.from.region;
  blame(region.dense() ? SlowReason::not_exportable : SlowReason::strided);
  if (!region.dense() || send_.is_overwritten) return Outcome::declined;
  const auto exported =
      device::export_memory(piece.exported.address, piece.bytes, *region.context, [&](device::Export& place) {
        blame(SlowReason::large_allocation);
        return self_.admits(place, policy_.all_bytes, policy_.readers, *region.context);
      });
  if (!exported) return Outcome::declined;
  piece.exported = *exported;
  if (!send_.follows) slot.done = self_.after_default_stream(*region.context, exported->address);
  return Outcome::placed;
}

Writer::Outcome Writer::place_in_bounce_buffer(Slot& slot, Piece& piece) {
  constexpr int64_t shortest = int64_t{64} << 10;
  Context& context = *send_.from.region.context;
  const bool has_own = slots_[0].bounce_buffer || slots_[1].bounce_buffer;
  const bool takes_turns = shm::Node::time_sliced(context);
  if (takes_turns && has_own) return Outcome::try_later;
  int64_t bytes = std::min(piece.bytes, takes_turns ? policy_.lone_piece_bytes : policy_.piece_bytes);
  const bool may_wait = policy_.is_message && self_.call->slots()[std::countr_zero(send_.readers)].pipes == 0;
  const auto use = may_wait ? DevicePool::Use::may_wait : DevicePool::Use::prompt;
  auto buffer = DevicePool::take(bytes, context, use);
  while (!buffer && bytes >= 2 * shortest) buffer = DevicePool::take(bytes = bytes / 512 * 256, context, use);
  if (!buffer) return has_own || DevicePool::is_turning_over(context) ? Outcome::try_later : Outcome::declined;
  piece.bytes = bytes;
  piece.exported = *buffer;
  self_.node.ipc_cache.admit(piece.exported, shm::IpcCache::Owner::gpurun);
  slot.bounce_buffer = buffer;
  self_.copies().pack(send_.from.region, {buffer->address, &context}, bytes, send_.from.first + piece.first);
  slot.done = self_.after_copies();
  core::traffic::add(core::traffic::Path::bounce, bytes);
  return Outcome::placed;
}

bool Writer::copy_to_host(Slot& slot, Piece& piece, const Span& source) {
  const Context* context = source.region.context;
  auto block = self_.node.host_memory.take_eager(source.bytes, context);
  if (!block && context != nullptr && !self_.is_stream_clear(*context)) return false;
  if (!block) block = self_.node.host_memory.take(source.bytes, context);
  piece.host = block->place;
  slot.host_memory = block->memory;
  if (context != nullptr) core::traffic::add(core::traffic::Path::shared_memory, source.bytes);
  self_.copies().pack(source.region, core::Packed::host(block->memory.get()), source.bytes, source.first);
  slot.done = self_.after_copies();
  return true;
}

int64_t Writer::copied() const {
  int64_t end = next_;
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].state == Slot::State::filling) end = std::min(end, pipe_.pieces[index].first);
  }
  return end;
}

bool Writer::is_released() const {
  const auto needs_nothing = [&](size_t index) {
    const Slot& slot = slots_[index];
    return slot.state == Slot::State::free ||
           (slot.state == Slot::State::published && slot.host_memory && pipe_.pieces[index].context == nullptr);
  };
  return next_ == send_.from.bytes && needs_nothing(0) && needs_nothing(1);
}

}  // namespace gpurun::pipeline
