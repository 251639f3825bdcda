#pragma once

#include "device/kernels.hpp"

namespace gpurun::device {

/// Packs or unpacks boxes in device memory, such as a halo's faces and edges, with one kernel for as many as it can.
class BoxList {
 public:
  /// Beyond this, a copy takes longer than its launch.
  static constexpr int64_t longest = int64_t{4} << 20;

  explicit BoxList(const Kernels& kernels, Kernels::Stream stream = Kernels::Stream::main)
      : kernels_(kernels), stream_(stream) {}

  [[nodiscard]] const Context& context() const { return kernels_.context(); }

  /// Moves the box's first `bytes`.
  void add(const Box& box, Address packed, int64_t bytes, bool unpack);
  void queue_rest();
  /// On the main stream, it queues the rest with an event after them. The list is then used up.
  [[nodiscard]] Event submit(Watchers watchers) { return kernels_.submit(job_, watchers); }

 private:
  const Kernels& kernels_;
  Kernels::Stream stream_;
  BoxJob job_{};
};

}  // namespace gpurun::device
