#pragma once

#include <memory>
#include <mutex>

#include "device/free_list.hpp"
#include "device/ipc.hpp"
#include "device/retry_gate.hpp"

namespace gpurun::device {

/// Bounce buffers on one GPU, for memory that other processes cannot or should not open. They all lie in one allocation
/// of `buffers.device_pool`, which is made on first use and which each peer opens once.
class DevicePool {
 public:
  /// It goes back to the pool with its last holder.
  using Block = std::shared_ptr<const Export>;

  /// What may wait long for its reader leaves a quarter of the pool to what is being read.
  enum class Use { prompt, may_wait };

  explicit DevicePool(const Context& context);

  /// Null if there is no room now. It never waits.
  static Block take(size_t bytes, const Context& context, Use use = Use::prompt);
  /// Whether blocks have come and gone just now, so that room is worth waiting for.
  static bool is_turning_over(const Context& context);

 private:
  class Taken;

  static DevicePool& of(const Context& context);
  Block take(size_t bytes, Use use);
  void allocate();

  const Context& context_;
  std::mutex mutex_;
  std::optional<Export> whole_;
  FreeList ranges_;
  size_t taken_bytes_ = 0;
  RetryGate gate_;
  bool has_changed_ = false;
  std::chrono::steady_clock::time_point change_seen_;
};

}  // namespace gpurun::device
