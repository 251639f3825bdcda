#pragma once

#include <mutex>
#include <span>

#include "base/function_ref.hpp"
#include "device/event.hpp"
#include "device/kernel_bodies.hpp"

namespace gpurun::device {

/// Records events on a context's stream. Where the GPU cannot write to a flag, recording waits for the stream instead.
/// All of it throws DriverError.
class FinishFlag {
 public:
  explicit FinishFlag(const Context& context) : context_(context) {}
  static FinishFlag& of(const Context& context);
  /// From now on, each context gets one of these pages, which other processes know by numbers from `first` on.
  static void share(std::span<FlagPage> pages, uint32_t first);

  Event record();
  /// The same, after `queue` has added to the stream. That returns whether its work gives the signal by itself.
  Event record_after(FunctionRef<bool(const Signal&)> queue);
  /// Passes when the default stream has done what it holds now, so that another process may touch `memory`.
  Event record_default_stream(Address memory);

 private:
  void prepare_page();

  const Context& context_;
  FlagPage* page_ = nullptr;
  uint32_t page_number_ = 0;
  /// Keeps the tickets in the stream's order.
  std::mutex mutex_;
  /// Without a flag while the page is not pinned.
  Signal last_{};
};

}  // namespace gpurun::device
