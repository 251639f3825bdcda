#pragma once

#include <atomic>

#include "device/context.hpp"

namespace gpurun::device {

/// One of the driver's own events, recorded behind the work on a context's stream. All of it throws DriverError.
class DriverEvent {
 public:
  explicit DriverEvent(const Context& context);
  /// Keeps the driver's event for the next one.
  ~DriverEvent();
  DriverEvent(const DriverEvent&) = delete;
  DriverEvent& operator=(const DriverEvent&) = delete;

  [[nodiscard]] bool has_passed();

 private:
  const Context& context_;
  void* handle_ = nullptr;
  std::atomic<bool> has_passed_ = false;
};

}  // namespace gpurun::device
