#pragma once

#include <mutex>

#include "base/function_ref.hpp"
#include "device/kernel_bodies.hpp"
#include "device/pinned_pool.hpp"

namespace gpurun::device {

/// Runs short kernels only if they can start at once. One that has to queue behind the program's is revoked, and
/// touches no memory when its time comes. They have a stream of their own, which follows no other.
class RevocableLaunch {
 public:
  explicit RevocableLaunch(const Context& context) : context_(context) {}
  /// Null while its memory cannot be had.
  static RevocableLaunch* in(const Context& context);

  /// `queue` launches kernels with the gate and ticket that it is given, and the last of them with the flag too.
  /// False if some or all of their blocks have done nothing. None touches memory afterwards. Throws DriverError.
  bool run(FunctionRef<void(const Signal&)> queue);
  [[nodiscard]] void* stream() const { return stream_; }

 private:
  struct Words {
    std::atomic<uint32_t> flag;
    Gate gate;
  };

  bool set_up();
  void clear();
  bool revoke();
  void fetch_gate();

  const Context& context_;
  std::mutex mutex_;
  RetryGate setting_up_;
  std::atomic<bool> is_set_up_ = false;
  void* stream_ = nullptr;
  HostBlock memory_;
  Words* on_host_ = nullptr;
  Signal signal_{};
};

}  // namespace gpurun::device
