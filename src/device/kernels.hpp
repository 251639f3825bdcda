#pragma once

#include "device/context.hpp"
#include "device/kernel_bodies.hpp"

namespace gpurun::device {

/// gpurun's kernels, loaded into one context. Each call queues one on that context's stream.
class Kernels {
 public:
  /// Null if `buffers.kernels` is off, or the driver cannot load them.
  static const Kernels* in(const Context& context);

  void launch(const PackJob& job) const { launch(pack_, job.units, &job); }
  void launch(const ReduceJob& job) const { launch(reduce_, job.count, &job); }
  void launch(const ExchangeJob& job) const { launch(exchange_, job.units, &job); }

 private:
  explicit Kernels(const Context& context);
  void launch(CUfunction kernel, int64_t indexes, const void* job) const;

  const Context* context_;
  CUfunction pack_{};
  CUfunction reduce_{};
  CUfunction exchange_{};
};

/// The widest unit, of 16 bytes at most, that divides all the numbers that were or-ed into `bits`.
inline int widest_unit(uint64_t bits) {
  bits |= 16;
  return static_cast<int>(bits & (~bits + 1));
}

}  // namespace gpurun::device
