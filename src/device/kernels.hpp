#pragma once

#include "device/context.hpp"
#include "device/kernel_bodies.hpp"

namespace gpurun::device {

/// gpurun's kernels, loaded into one context. They run on that context's stream.
class Kernels {
 public:
  /// Null if `buffers.kernels` is off, or the driver cannot load them.
  static const Kernels* in(const Context& context);

  [[nodiscard]] const Context& context() const { return *context_; }

  void queue(const PackJob& job) const;
  void queue(const ReduceJob& job) const;
  void queue(const CopyJob& job) const;
  /// Queues the job, and waits for it and for all before it.
  void finish_with(ReduceJob& job) const;
  void finish_with(CopyJob& job) const;

 private:
  struct Grid {
    unsigned width;
    unsigned height = 1;
  };

  explicit Kernels(const Context& context);
  static Grid grid_for(int64_t indexes);
  static Grid grid_for(const CopyJob& job);
  void launch(CUfunction kernel, Grid grid, const void* job) const;
  void launch_and_wait(CUfunction kernel, Grid grid, const void* job, Signal& signal) const;

  const Context* context_;
  CUfunction pack_{};
  CUfunction reduce_{};
  CUfunction copy_{};
};

/// The widest unit, of 16 bytes at most, that divides all the numbers that were or-ed into `bits`.
inline int widest_unit(uint64_t bits) {
  bits |= 16;
  return static_cast<int>(bits & (~bits + 1));
}

}  // namespace gpurun::device
