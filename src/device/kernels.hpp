#pragma once

#include "device/event.hpp"
#include "device/kernel.hpp"
#include "device/reduction.hpp"

namespace gpurun::device {

/// gpurun's kernels, loaded into one context. They run on that context's stream, or if they have a gate on that of its
/// RevocableLaunch.
class Kernels {
 public:
  /// The context's own, or its SideStream.
  enum class Stream { main, side };

  /// Null if `buffers.kernels` is off, or the driver cannot load them. Loading waits for all the program's kernels.
  static const Kernels* in(const Context& context);
  /// Null until they have been loaded for something else.
  static const Kernels* if_loaded(const Context& context);

  [[nodiscard]] const Context& context() const { return *context_; }

  void queue(PackJob job) const;
  void queue(ReduceJob job) const;
  void queue(CopyJob job) const;
  void queue(BoxJob& job, Stream stream) const;
  /// Queues the job, with an event after it.
  [[nodiscard]] Event submit(ReduceJob& job, Watchers watchers) const;
  [[nodiscard]] Event submit(CopyJob& job, Watchers watchers) const;
  [[nodiscard]] Event submit(BoxJob& job, Watchers watchers) const;

 private:
  /// Those whose jobs may have a gate.
  struct Signalling {
    explicit Signalling(void* module);

    Kernel reduce;
    Kernel sum_floats;
    Kernel sum_doubles;
    Kernel copy;
    Kernel copy_short;
    Kernel copy_lone;
  };

  Kernels(const Context& context, void* module);
  [[nodiscard]] const Signalling& set_for(const Signal& signal) const { return signal.gate != 0 ? gated_ : ungated_; }
  static Grid grid_for(int64_t indexes);
  static Grid grid_for(const BoxJob& job);
  /// Both call `use(kernel, grid, job)` with the quickest kernel for the job, and the job in that kernel's form.
  template <class Use>
  auto with_kernel_for(ReduceJob& job, Use use) const;
  template <class Use>
  auto with_kernel_for(CopyJob& job, Use use) const;
  void launch(const Kernel& kernel, Grid grid, void* job, bool has_gate = false) const;
  Event launch_and_record(const Kernel& kernel, Grid grid, void* job, Signal& signal, Watchers watchers) const;

  const Context* context_;
  Kernel pack_;
  Kernel copy_long_;
  Kernel copy_boxes_;
  Kernel copy_boxes_aside_;
  Signalling ungated_;
  Signalling gated_;
};

}  // namespace gpurun::device
