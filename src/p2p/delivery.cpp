#include "p2p/delivery.hpp"

#include <algorithm>

#include "core/traffic.hpp"
#include "p2p/progress_thread.hpp"

namespace gpurun::p2p {

using core::Copies;
using core::Packed;
using State = shm::Descriptor::State;

Delivery::Delivery(shm::Node& node, pipeline::Engine& engine, Arrival arrival, const core::Region& region,
                   std::shared_ptr<const void> layout_owner)
    : node_(node),
      engine_(engine),
      member_(arrival.member),
      descriptor_(*arrival.descriptor),
      sender_(node.member(member_)),
      region_(region),
      layout_owner_(std::move(layout_owner)),
      bytes_(std::min(descriptor_.bytes, region.bytes())),
      context_(region.context) {}

bool Delivery::start(Copies& copies) {
  const State state = descriptor_.state;
  if (pieces_ || (state == State::on_gpu && descriptor_.is_pipelined)) return read_pieces();
  if (state == State::held) remind_sender();
  if (state == State::preparing || state == State::held || state == State::revoked || state == State::being_moved)
    return false;
  const device::Fence written = descriptor_.written;
  const bool is_there = state != State::failed && node_.has_passed(written);
  if (state == State::failed || (!is_there && node_.has_failed(written))) {
    throw std::runtime_error("the sender could not hand over its payload");
  }
  if (!is_there) return false;
  if (state == State::on_gpu) return pull(copies);
  context_ = region_.context;
  if (state == State::spilled) {
    if (context_ != nullptr && !is_stream_clear(*context_)) return false;
    read_spilled();
  } else {
    reads_eager_pool_ = true;
    const auto block = node_.host_memory.open(member_, {true, descriptor_.offset}, bytes_, context_);
    copies.unpack(region_, Packed::host(block.memory.get()), bytes_);
  }
  return true;
}

void Delivery::remind_sender() {
  const auto now = HeldCopies::Clock::now();
  if (!reminded_) reminded_ = now;
  if (now - *reminded_ < 2 * HeldCopies::usual_gap) return;
  reminded_ = now;
  ProgressThread::wake(sender_);
}

bool Delivery::read_pieces() {
  State on_gpu = State::on_gpu;
  if (!pieces_ && descriptor_.state.compare_exchange_strong(on_gpu, State::being_read)) {
    shm::Heap& heap = node_.heap();
    pieces_ = std::make_shared<pipeline::Schedule>(
        node_, shm::JoinedCall(&heap.get<shm::SharedCall>(descriptor_.offset), {&heap}),
        std::vector{member_, node_.self()}, 1,
        pipeline::Plan{.receives = {{region_, shm::only(0)}}, .owners = {layout_owner_}});
    engine_.start(pieces_, false);
  }
  if (!pieces_ || !pieces_->is_done()) return false;
  pieces_->check();
  return true;
}

void Delivery::read_spilled() {
  const shm::SharedFile& file = node_.file();
  const auto spilled = file.map(descriptor_.offset, descriptor_.bytes);
  Copies now;
  now.unpack(region_, Packed::host(spilled.get()), bytes_);
  now.wait();
  file.discard(descriptor_.offset, descriptor_.bytes);
}

bool Delivery::pull(Copies& copies) {
  shm::Node::Member& self = node_.member(node_.self());
  if (context_ == nullptr) context_ = device::Context::current();
  if (context_ == nullptr && self.gpu == 0) self.has_no_context = true;
  if (context_ != nullptr && region_.context == nullptr && !is_stream_clear(*context_)) return false;
  // Until it is claimed, the sender may revoke the payload and free its memory.
  State on_gpu = State::on_gpu;
  if (!descriptor_.state.compare_exchange_strong(on_gpu, State::being_read)) return false;
  // Rows in host memory are quicker to fill from host memory.
  if (context_ == nullptr || (region_.context == nullptr && !region_.dense()) || !open()) {
    descriptor_.started_slowly = true;
    descriptor_.state = State::revoked;
    ProgressThread::wake(sender_);
    return false;
  }
  copies.unpack(region_, {device::address_of(source_), context_, descriptor_.target.gpu != context_->uuid()}, bytes_);
  core::traffic::add(core::traffic::Path::ipc, bytes_);
  return true;
}

bool Delivery::open() {
  if (member_ == node_.self()) {
    source_ = {std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(descriptor_.exported.address)};
    return device::Context::owning(descriptor_.exported.address) == context_;
  }
  const auto engine = region_.dense() ? device::Engine::copy : device::Engine::kernel;
  if (!node_.peers.can_reach(member_, descriptor_.target, *context_, engine)) return false;
  try {
    descriptor_.started_slowly = !node_.ipc_cache.is_open(member_, descriptor_.exported);
    source_ = node_.ipc_cache.open(member_, descriptor_.exported, *context_);
    return true;
  } catch (const device::DriverError& failure) {
    node_.peers.note_failed_open(member_, descriptor_.target, *context_, failure);
    return false;
  }
}

void Delivery::release(std::span<const device::Event> events) noexcept {
  if (reads_eager_pool_) return;
  const auto own = std::ranges::find(events, context_, &device::Event::context);
  const device::Event read = own != events.end() ? *own : device::Event();
  // What the cache does not keep is closed before its owner can free it.
  if (source_.use_count() == 1) {
    try {
      read.wait();
    } catch (const device::DriverError&) {  // The engine meets the same failure, and reports it.
    }
    source_.reset();
  }
  descriptor_.read = read.fence();
  descriptor_.state.store(State::finished, std::memory_order_release);
}

void Delivery::finish() noexcept {
  if (reads_eager_pool_) descriptor_.state = State::finished;
}

}  // namespace gpurun::p2p
