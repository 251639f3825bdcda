#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "device/driver_event.hpp"

namespace gpurun::device {

/// Pinned memory in which the GPU says how far a context's stream has come. Other processes may watch it too.
struct alignas(4096) FlagPage {
  std::atomic<uint32_t> reached;
  /// Work on the stream has failed, so no more tickets come.
  std::atomic<bool> has_failed;
  /// For copies that are made only for their place in the stream.
  char sink;

  [[nodiscard]] bool has_reached(uint32_t ticket) const {
    return static_cast<int32_t>(reached.load(std::memory_order_acquire) - ticket) >= 0;
  }
};

/// An event as another process sees it.
struct alignas(8) Fence {
  /// One more than the place among the node's shared pages. Zero if there is nothing to wait for.
  uint32_t page = 0;
  uint32_t ticket = 0;
};

/// Who waits for an event. Only a flag reaches other processes, but unless a kernel writes it, it takes the GPU 3 us
/// for each process that asks at once.
enum class Watchers { this_process, node };

/// A point in a context's stream.
class Event {
 public:
  /// One that has passed.
  Event() = default;
  Event(const Context& context, FlagPage& page, Fence fence)
      : context_(&context), page_(&page), fence_(fence), recorded_(Clock::now()) {}
  /// Behind work that has just been queued, and for this process alone. Throws DriverError.
  explicit Event(const Context& context)
      : context_(&context), own_(std::make_shared<DriverEvent>(context)), recorded_(Clock::now()) {}

  /// Never waits. Throws DriverError if the work has failed.
  [[nodiscard]] bool has_passed() const;
  /// Throws DriverError.
  void wait() const;

  [[nodiscard]] const Context* context() const { return context_; }
  [[nodiscard]] bool has_fence() const { return !own_; }
  [[nodiscard]] Fence fence() const { return fence_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_overdue() const { return Clock::now() - recorded_ > std::chrono::milliseconds(1); }

  const Context* context_ = nullptr;
  FlagPage* page_ = nullptr;
  Fence fence_;
  std::shared_ptr<DriverEvent> own_;
  Clock::time_point recorded_;
};

}  // namespace gpurun::device
