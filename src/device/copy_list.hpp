#pragma once

#include "device/kernels.hpp"

namespace gpurun::device {

/// Copies in device memory, of which one kernel does as many as it can: a launch takes as long as copying megabytes.
class CopyList {
 public:
  /// With `shared_sources`, several copies read the same memory.
  explicit CopyList(const Kernels& kernels, bool shared_sources = false, const Signal& gate = {})
      : kernels_(kernels), gate_(gate) {
    job_.side_by_side = shared_sources;
    job_.signal = {.ticket = gate.ticket, .gate = gate.gate};
  }

  [[nodiscard]] const Context& context() const { return kernels_.context(); }

  void add(Address to, Address from, int64_t bytes);
  /// Queues the copies that are left, with an event after them. The list is then used up.
  [[nodiscard]] Event submit(Watchers watchers = Watchers::this_process) { return kernels_.submit(job_, watchers); }
  /// The same for a list behind a gate, whose signal is then given.
  void queue_rest() {
    job_.signal = gate_;
    kernels_.queue(job_);
  }

 private:
  const Kernels& kernels_;
  Signal gate_;
  CopyJob job_{};
};

}  // namespace gpurun::device
