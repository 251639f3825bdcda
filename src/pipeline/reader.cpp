#include "pipeline/reader.hpp"

#include "core/traffic.hpp"

namespace gpurun::pipeline {

Reader::Reader(Participant& self, const Receive& receive, bool may_ask_for_push)
    : self_(self), receive_(receive), asks_for_push_(may_ask_for_push) {
  for (Ranks left = receive.writers; left != 0; left &= left - 1) inputs_.push_back({std::countr_zero(left)});
}

bool Reader::step(int64_t limit) {
  if (is_done()) return false;
  if (end_ > position_) return end_copy();
  if (sent_ < 0 && !find_pipes()) return false;
  if (is_done()) return true;
  if (!find_pieces()) return false;
  int64_t end = sent_;
  for (const Input& input : inputs_) end = std::min(end, input.piece->first + input.piece->bytes);
  if (position_ >= receive_.to.bytes) {
    asks_for_push_ = false;
    end_ = end;
    return true;
  }
  end = std::min(end, limit);
  return end > position_ && (asks_for_push_ ? start_push(end) : start_copy(end));
}

bool Reader::start_push(int64_t end) {
  const Input& input = inputs_.front();
  const Span to = receive_.to.part(position_, end);
  const auto place = input.writer != self_.rank ? expose_for_push(self_, *input.pipe, *input.piece, to) : std::nullopt;
  asks_for_push_ = place.has_value();
  if (!place) return start_copy(end);
  if (!self_.after_default_stream(*to.region.context, place->address).has_passed()) return false;
  shm::Push& push = self_.call->slots()[self_.rank].push;
  push.context = input.piece->context;
  push.from = input.piece->exported.address + (position_ - input.piece->first);
  push.bytes = to.bytes;
  push.to = *place;
  push.state = shm::Push::State::wanted;
  end_ = position_ + to.bytes;
  return true;
}

bool Reader::end_copy() {
  const shm::Push& push = self_.call->slots()[self_.rank].push;
  if (asks_for_push_ && push.state == shm::Push::State::declined) {
    asks_for_push_ = false;
    end_ = position_;
    return true;
  }
  if (asks_for_push_ ? push.state != shm::Push::State::done : !done_.has_passed()) return false;
  move_on();
  return true;
}

bool Reader::find_pipes() {
  int64_t sent = -1;
  for (Input& input : inputs_) {
    const shm::SharedCall::Slot& slot = self_.call->slots()[input.writer];
    auto* pipes = self_.node.heap().at<shm::Pipe>(slot.pipes.load(std::memory_order_acquire));
    if (pipes == nullptr) return false;
    // Where there is one for each rank, the first look finds it.
    for (int looks = 0; looks < slot.pipe_count && input.pipe == nullptr; ++looks) {
      shm::Pipe& pipe = pipes[(self_.rank + looks) % slot.pipe_count];
      if (pipe.tag == receive_.tag && (pipe.readers & shm::only(self_.rank)) != 0) input.pipe = &pipe;
    }
    const int64_t bytes = input.pipe != nullptr ? input.pipe->bytes : 0;
    if (sent >= 0 && sent != bytes) throw std::runtime_error("the ranks have given it different counts");
    sent = bytes;
  }
  sent_ = sent;
  return true;
}

bool Reader::find_pieces() {
  for (Input& input : inputs_) {
    if (input.piece != nullptr) continue;
    for (shm::Piece& piece : input.pipe->pieces) {
      const bool is_unread = (piece.unread.load(std::memory_order_acquire) & shm::only(self_.rank)) != 0;
      if (is_unread && piece.first == position_) input.piece = &piece;
    }
    if (input.piece == nullptr) return false;
  }
  return true;
}

std::optional<Source> Reader::open_on_gpu(const Input& input) {
  const core::Region& region = receive_.to.region;
  const shm::Piece& piece = *input.piece;
  if (region.context == nullptr || !region.one_context) return std::nullopt;
  shm::Node& node = self_.node;
  const int member = self_.member_of[input.writer];
  if (member == node.self())
    return piece.context == region.context ? std::optional(Source{{piece.exported.address, piece.context}})
                                           : std::nullopt;
  const device::PeerTarget& target = input.pipe->target;
  const auto engine = region.dense() && !receive_.reduction ? device::Engine::copy : device::Engine::kernel;
  if (!node.peers.can_reach(member, target, *region.context, engine)) return std::nullopt;
  try {
    const device::Mapping memory = node.ipc_cache.open(member, piece.exported, *region.context);
    return Source{{device::address_of(memory), region.context, target.gpu != region.context->uuid()}, false, memory};
  } catch (const device::DriverError& failure) {
    node.peers.note_failed_open(member, target, *region.context, failure);
    return std::nullopt;
  }
}

std::optional<Source> Reader::open(Input& input) {
  shm::Piece& piece = *input.piece;
  if (piece.context != nullptr && !input.is_out_of_reach) {
    if (auto source = open_on_gpu(input)) return source;
    input.is_out_of_reach = true;
    if (receive_.to.region.context != nullptr) input.pipe->is_out_of_reach = true;
  }
  if (piece.is_on_host.load(std::memory_order_acquire)) {
    const auto block =
        self_.node.host_memory.open(self_.member_of[input.writer], piece.host, piece.bytes, receive_.to.region.context);
    return Source{core::Packed::host(block.memory.get()), block.is_pinned, block.memory};
  }
  // This rank's own host memory.
  if (piece.context == nullptr) return Source{{piece.exported.address}};
  piece.is_wanted_on_host = true;
  return std::nullopt;
}

bool Reader::start_copy(int64_t end) {
  sources_.clear();
  for (Input& input : inputs_) {
    auto source = open(input);
    if (source) sources_.emplace_back(std::move(*source)).packed.address += position_ - input.piece->first;
  }
  if (sources_.size() < inputs_.size()) return false;
  const Span to = receive_.to.part(position_, end);
  const Source& first = sources_.front();
  if (receive_.reduction) {
    end_ = position_ + reduce(self_, *receive_.reduction, sources_, to);
  } else {
    const bool is_pageable = first.packed.context == nullptr && !first.is_pinned;
    if (is_pageable && to.region.context != nullptr && !self_.is_stream_clear(*to.region.context)) return false;
    self_.copies().unpack(to.region, first.packed, to.bytes, to.first);
    if (first.packed.context != nullptr) core::traffic::add(core::traffic::Path::ipc, to.bytes);
    end_ = position_ + to.bytes;
  }
  done_ = self_.after_copies();
  return end_ > position_;
}

void Reader::move_on() {
  position_ = end_;
  sources_.clear();
  for (Input& input : inputs_) {
    if (input.piece->first + input.piece->bytes == position_)
      std::exchange(input.piece, nullptr)->unread.fetch_and(~shm::only(self_.rank), std::memory_order_release);
  }
}

}  // namespace gpurun::pipeline
