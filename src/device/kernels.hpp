#pragma once

#include <utility>

#include "device/event.hpp"
#include "device/reduction.hpp"

namespace gpurun::device {

/// gpurun's kernels, loaded into one context. They run on that context's stream.
class Kernels {
 public:
  /// Null if `buffers.kernels` is off, or the driver cannot load them. Loading waits for all the program's kernels.
  static const Kernels* in(const Context& context);
  /// Null until they have been loaded for something else.
  static const Kernels* if_loaded(const Context& context);

  [[nodiscard]] const Context& context() const { return *context_; }

  void queue(const PackJob& job) const;
  void queue(const ReduceJob& job) const;
  void queue(const CopyJob& job) const;
  /// Queues the job, with an event after it.
  [[nodiscard]] Event submit(ReduceJob& job, Watchers watchers) const;
  [[nodiscard]] Event submit(CopyJob& job, Watchers watchers) const;

 private:
  struct Grid {
    unsigned width;
    unsigned height = 1;
    unsigned depth = 1;
  };

  explicit Kernels(const Context& context);
  static Grid grid_for(int64_t indexes);
  [[nodiscard]] std::pair<void*, Grid> kernel_for(const CopyJob& job) const;
  void launch(void* kernel, Grid grid, const void* job) const;
  Event launch_and_record(void* kernel, Grid grid, const void* job, Signal& signal, Watchers watchers) const;

  const Context* context_;
  void* pack_ = nullptr;
  void* reduce_ = nullptr;
  void* copy_ = nullptr;
  void* copy_lone_ = nullptr;
  void* copy_long_ = nullptr;
};

}  // namespace gpurun::device
