#pragma once

#include <atomic>
#include <mutex>

#include "base/function_ref.hpp"
#include "device/context.hpp"
#include "device/kernel_bodies.hpp"

namespace gpurun::device {

/// A word of pinned memory in which the GPU says how far a context's stream has come. Watching it takes a tenth
/// less time for a small copy than asking the driver.
class FinishFlag {
 public:
  explicit FinishFlag(const Context& context);
  static FinishFlag& of(const Context& context);

  /// Waits for all work on the stream. Throws DriverError.
  void wait();
  /// The same, after `queue` has added to it. That returns whether its work gives the signal by itself.
  void wait_after(FunctionRef<bool(const Signal&)> queue);

 private:
  [[nodiscard]] bool arrives_soon(uint32_t ticket) const;

  const Context& context_;
  /// Null if nothing can be pinned.
  const std::atomic<uint32_t>* reached_ = nullptr;
  /// Keeps the tickets in the stream's order.
  std::mutex mutex_;
  Signal last_{};
};

}  // namespace gpurun::device
