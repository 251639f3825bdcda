#pragma once

#include "device/event.hpp"
#include "device/reduction.hpp"

namespace gpurun::device {

/// gpurun's kernels, loaded into one context. They run on that context's stream, or if they have a gate on that of its
/// RevocableLaunch.
class Kernels {
 public:
  /// Null if `buffers.kernels` is off, or the driver cannot load them. Loading waits for all the program's kernels.
  static const Kernels* in(const Context& context);
  /// Null until they have been loaded for something else.
  static const Kernels* if_loaded(const Context& context);

  [[nodiscard]] const Context& context() const { return *context_; }

  void queue(PackJob job) const;
  void queue(ReduceJob job) const;
  void queue(CopyJob job) const;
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
  /// Both call `use(kernel, grid, job)` with the quickest kernel for the job, and the job in that kernel's form.
  template <class Use>
  auto with_kernel_for(ReduceJob& job, Use use) const;
  template <class Use>
  auto with_kernel_for(CopyJob& job, Use use) const;
  void launch(void* kernel, Grid grid, void* job, bool has_gate = false) const;
  Event launch_and_record(void* kernel, Grid grid, void* job, Signal& signal, Watchers watchers) const;

  const Context* context_;
  void* pack_ = nullptr;
  void* reduce_ = nullptr;
  void* sum_floats_ = nullptr;
  void* sum_doubles_ = nullptr;
  void* copy_ = nullptr;
  void* copy_lone_ = nullptr;
  void* copy_long_ = nullptr;
};

}  // namespace gpurun::device
