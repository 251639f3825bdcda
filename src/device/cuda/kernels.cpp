#include "device/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/registry.hpp"
#include "device/cuda/driver.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"
#include "device/retry_gate.hpp"
#include "device/revocable_launch.hpp"
#include "device/side_stream.hpp"

extern "C" const unsigned char gpurun_kernel_image[];

namespace gpurun::device {
namespace {

constexpr int64_t threads = Grid::threads_a_block;
constexpr int64_t most_blocks = 1 << 20;
constexpr unsigned tallest_grid = 65535;
// Each block has to count itself done, which in a larger grid costs more than a signal from the stream.
constexpr int64_t most_signalling_blocks = 256;

struct Loading {
  std::atomic<const Kernels*> kernels;
  std::mutex mutex;
  RetryGate gate;
};

constinit Registry<const Context*, Loading> loadings;

std::string cuda_release(int version) { return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10); }

/// The cause and its remedy.
std::string diagnose(const DriverError& failure, const Context& context) {
  if (failure.code() == CUDA_ERROR_OUT_OF_MEMORY)
    return "The GPU's memory is full. They are loaded once some MiB of it are free.";
  int supported = 0;
  driver().cuDriverGetVersion(&supported);
  // Machine code runs on all drivers of its major release, but PTX only on those at least as new as the toolkit.
  if (supported / 1000 < CUDA_VERSION / 1000 || failure.code() == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    return fmt::format("gpurun was built with {}, and the driver is for {}. Build it with that, or update the driver.",
                       cuda_release(CUDA_VERSION), cuda_release(supported));
  }
  if (failure.code() != CUDA_ERROR_NO_BINARY_FOR_GPU) return "Run `gpurun doctor` on this node.";
  int major = 0;
  int minor = 0;
  driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, context.gpu());
  driver().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, context.gpu());
  constexpr int oldest_generation = 7;
  return fmt::format("This build, with {}, has none for compute capability {}.{}. {}", cuda_release(CUDA_VERSION),
                     major, minor,
                     major < oldest_generation ? "They need 7.0 or later."
                                               : "Build gpurun with a CUDA Toolkit that supports this GPU.");
}

}  // namespace

Kernels::Signalling::Signalling(void* module)
    : reduce(module, "gpurun_reduce"),
      sum_floats(module, "gpurun_sum_floats"),
      sum_doubles(module, "gpurun_sum_doubles"),
      copy(module, "gpurun_copy"),
      copy_short(module, "gpurun_copy_short"),
      copy_lone(module, "gpurun_copy_lone") {}

Kernels::Kernels(const Context& context, void* module)
    : context_(&context),
      pack_(module, "gpurun_pack"),
      copy_long_(module, "gpurun_copy_long"),
      copy_boxes_(module, "gpurun_copy_boxes"),
      copy_boxes_aside_(module, "gpurun_copy_boxes"),
      ungated_(module),
      gated_(module) {}

const Kernels* Kernels::in(const Context& context) {
  auto& [kernels, mutex, gate] = loadings.of(&context);
  if (kernels != nullptr) return kernels;
  const std::scoped_lock lock(mutex);
  if (kernels != nullptr || !gate.is_open()) return kernels;
  if (!options().kernels) {
    gate.close();
    log::explain_once("kernels", "no kernels are used: buffers.kernels is off");
  } else {
    try {
      const Context::Scope scope(context);
      CUmodule module{};
      GPURUN_CUDA(cuModuleLoadData, &module, gpurun_kernel_image);
      kernels = new Kernels(context, module);
    } catch (const DriverError& failure) {
      gate.note(failure);
      log::warning_once("kernels", fmt::format("gpurun's kernels do not load on GPU {} ({}), so collectives and "
                                               "scattered datatypes take slower paths. {}",
                                               context.pci_id(), failure.what(), diagnose(failure, context)));
    }
  }
  return kernels;
}

const Kernels* Kernels::if_loaded(const Context& context) { return loadings.of(&context).kernels; }

Grid Kernels::grid_for(int64_t indexes) {
  return {static_cast<unsigned>(std::min((indexes + threads - 1) / threads, most_blocks))};
}

// A halo's faces are far longer than its edges, so their threads take several steps, and few blocks are idle.
Grid Kernels::grid_for(const BoxJob& job) {
  constexpr int64_t most_steps = 8;
  const auto copies = std::span(job.copies).first(job.count);
  if (copies.empty()) return {0};
  const int64_t blocks = grid_for(std::ranges::max(copies, {}, &BoxJob::Copy::units).units).width;
  const int64_t width = std::min(blocks, std::max(most_signalling_blocks / job.count, blocks / most_steps));
  return {static_cast<unsigned>(width), static_cast<unsigned>(job.count)};
}

template <class Use>
auto Kernels::with_kernel_for(ReduceJob& job, Use use) const {
  // A reduction in place must be done wholly or not at all, and each block comes to the gate by itself.
  const Grid grid = job.signal.gate != 0 ? Grid{1} : grid_for(job.count);
  const Signalling& set = set_for(job.signal);
  const auto [op, number] = job.reduction;
  if (op != Operator::sum || (number != Number::f32 && number != Number::f64) ||
      std::max(job.input_count, job.output_count) > SumJob::most_members) {
    return use(set.reduce, grid, job);
  }
  SumJob sum{{}, {}, job.input_count, job.output_count, job.reduction, job.wide, job.count, job.signal};
  std::copy_n(job.inputs, job.input_count, sum.inputs);
  std::copy_n(job.outputs, job.output_count, sum.outputs);
  return use(number == Number::f32 ? set.sum_floats : set.sum_doubles, grid, sum);
}

template <class Use>
auto Kernels::with_kernel_for(CopyJob& job, Use use) const {
  int64_t units = 0;
  bool are_wide = true;
  for (int copy = 0; copy < job.copies; ++copy) {
    units = std::max(units, job.bytes[copy] / unit_of(job, copy));
    are_wide = are_wide && unit_of(job, copy) == 16;
  }
  const unsigned blocks = grid_for(units).width;
  const auto copies = static_cast<unsigned>(job.copies);
  const bool is_long = are_wide && int64_t{blocks} * copies > most_signalling_blocks && blocks * threads >= units &&
                       job.signal.gate == 0;
  const Signalling& set = set_for(job.signal);
  if (copies == 1 && !is_long) {
    LoneCopyJob lone{job.sources[0], job.destinations[0], units, unit_of(job, 0), job.signal};
    return use(set.copy_lone, Grid{blocks}, lone);
  }
  if (copies > 1 && units <= threads / copies) return use(set.copy_short, Grid{1}, job);
  if (!job.side_by_side) return use(is_long ? copy_long_ : set.copy, Grid{blocks, copies}, job);
  if (!is_long) return use(set.copy, Grid{copies, std::min(blocks, tallest_grid)}, job);
  const unsigned layers = blocks / tallest_grid + 1;
  return use(copy_long_, Grid{copies, (blocks + layers - 1) / layers, layers}, job);
}

void Kernels::queue(PackJob job) const { launch(pack_, grid_for(job.units), &job); }
void Kernels::queue(ReduceJob job) const {
  with_kernel_for(
      job, [&](const Kernel& kernel, Grid grid, auto& form) { launch(kernel, grid, &form, job.signal.gate != 0); });
}
void Kernels::queue(CopyJob job) const {
  with_kernel_for(
      job, [&](const Kernel& kernel, Grid grid, auto& form) { launch(kernel, grid, &form, job.signal.gate != 0); });
}
void Kernels::queue(BoxJob& job, Stream stream) const {
  if (stream == Stream::main || job.count == 0) return launch(copy_boxes_, grid_for(job), &job);
  const Context::Scope scope(*context_);
  copy_boxes_aside_.launch(grid_for(job), &job, SideStream::of(*context_).stream());
}
Event Kernels::submit(BoxJob& job, Watchers watchers) const {
  return launch_and_record(copy_boxes_, grid_for(job), &job, job.signal, watchers);
}
Event Kernels::submit(ReduceJob& job, Watchers watchers) const {
  return with_kernel_for(job, [&](const Kernel& kernel, Grid grid, auto& form) {
    return launch_and_record(kernel, grid, &form, form.signal, watchers);
  });
}
Event Kernels::submit(CopyJob& job, Watchers watchers) const {
  return with_kernel_for(job, [&](const Kernel& kernel, Grid grid, auto& form) {
    return launch_and_record(kernel, grid, &form, form.signal, watchers);
  });
}

void Kernels::launch(const Kernel& kernel, Grid grid, void* job, bool has_gate) const {
  if (grid.width == 0 || grid.height == 0) return;
  const Context::Scope scope(*context_);
  kernel.launch(grid, job, has_gate ? RevocableLaunch::in(*context_)->stream() : context_->stream());
  if (!has_gate) context_->note_kernel();
}

Event Kernels::launch_and_record(const Kernel& kernel, Grid grid, void* job, Signal& signal, Watchers watchers) const {
  const int64_t blocks = int64_t{grid.width} * grid.height * grid.depth;
  const bool signals = blocks > 0 && blocks <= most_signalling_blocks;
  if (blocks > 0 && !signals && watchers == Watchers::this_process) {
    signal = {};
    launch(kernel, grid, job);
    return Event(*context_);
  }
  return FinishFlag::of(*context_).record_after([&](const Signal& wanted) {
    signal = signals ? wanted : Signal{};
    launch(kernel, grid, job);
    return signals;
  });
}

}  // namespace gpurun::device
