#include "p2p/held_copies.hpp"

#include <utility>

#include "base/log.hpp"
#include "core/copies.hpp"
#include "device/kernels.hpp"
#include "device/side_stream.hpp"

namespace gpurun::p2p {
namespace {

using State = shm::Descriptor::State;

constexpr int shortest_burst = 4;

/// `make` gives the event behind the copies.
void publish(const std::vector<HeldCopies::Copy>& copies, FunctionRef<device::Event()> make) {
  device::Event written;
  try {
    written = make();
  } catch (const device::DriverError& failure) {
    log::error(std::string("messages cannot be copied to their bounce buffers: ") + failure.what());
    for (const HeldCopies::Copy& copy : copies) copy.descriptor->fail();
    return;
  }
  for (const HeldCopies::Copy& copy : copies) {
    if (written.context() != nullptr) *copy.written = written;
    copy.descriptor->written.store(written.fence(), std::memory_order_relaxed);
    copy.descriptor->state.store(State::on_gpu, std::memory_order_release);
  }
}

}  // namespace

bool HeldCopies::takes(const core::Region& payload) {
  if (!payload.short_box()) return false;
  ++sends_;
  last_send_ = Clock::now();
  const bool is_beside_others = context_ == nullptr || context_ == payload.context;
  if (!expects_burst_ || !is_beside_others || device::Kernels::if_loaded(*payload.context) == nullptr) return false;
  // Then the payload is there, whatever the program queues next.
  if (payload.context->default_stream_is_idle()) return true;
  pause();
  return false;
}

void HeldCopies::add(const Copy& copy) {
  const std::scoped_lock lock(mutex_);
  copies_.push_back(copy);
  context_ = copy.source.context;
  overdue_ = Clock::now() + longest_gap_;
}

void HeldCopies::pause() {
  constexpr int bursts = 64;
  expects_burst_ = false;
  bursts_to_pause_ = bursts;
}

bool HeldCopies::end_burst() {
  const bool is_long = std::exchange(sends_, 0) >= shortest_burst;
  const bool is_prompt = Clock::now() - last_send_ < longest_gap_;
  // A lone send between two bursts loses little by being held.
  if (is_long || !is_prompt) expects_burst_ = is_prompt && (bursts_to_pause_ == 0 || --bursts_to_pause_ == 0);
  const std::scoped_lock lock(mutex_);
  if (!copies_.empty() && !context_->default_stream_is_idle()) {
    pause();
    overdue_ = {};
    return false;
  }
  device::Context* context = std::exchange(context_, nullptr);
  if (copies_.empty()) return true;
  publish(copies_, [&] {
    core::Copies queued;
    for (const auto& [descriptor, source, written] : copies_)
      queued.pack(source, {descriptor->exported.address, context}, descriptor->bytes);
    return queued.submit(device::Watchers::node).front();
  });
  copies_.clear();
  return true;
}

void HeldCopies::copy_if_overdue() {
  std::unique_lock lock(mutex_);
  if (copies_.empty() || Clock::now() < overdue_) return;
  const std::vector<Copy> copies = std::exchange(copies_, {});
  const device::Context& context = *context_;
  lock.unlock();
  publish(copies, [&] {
    const auto& stream = device::SideStream::of(context);
    device::BoxList boxes(*device::Kernels::if_loaded(context), device::Kernels::Stream::side);
    for (const auto& [descriptor, source, written] : copies) {
      const device::Address to = descriptor->exported.address;
      const auto box = source.dense() ? std::nullopt : source.short_box();
      box ? boxes.add(*box, to, descriptor->bytes, false) : stream.copy(to, source.lowest(), descriptor->bytes);
    }
    boxes.queue_rest();
    stream.wait();
    return device::Event();
  });
}

}  // namespace gpurun::p2p
