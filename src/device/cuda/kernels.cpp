#include "device/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/registry.hpp"
#include "device/cuda/driver.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"
#include "device/retry_gate.hpp"

extern "C" const unsigned char gpurun_kernel_image[];

namespace gpurun::device {
namespace {

constexpr int64_t threads = 256;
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

Kernels::Kernels(const Context& context) : context_(&context) {
  const Context::Scope scope(context);
  CUmodule module{};
  GPURUN_CUDA(cuModuleLoadData, &module, gpurun_kernel_image);
  const auto find = [&](const char* name) {
    CUfunction function{};
    GPURUN_CUDA(cuModuleGetFunction, &function, module, name);
    return function;
  };
  pack_ = find("gpurun_pack");
  reduce_ = find("gpurun_reduce");
  copy_ = find("gpurun_copy");
  copy_lone_ = find("gpurun_copy_lone");
  copy_long_ = find("gpurun_copy_long");
}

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
      kernels = new Kernels(context);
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

void Kernels::queue(const PackJob& job) const { launch(pack_, grid_for(job.units), &job); }
void Kernels::queue(const ReduceJob& job) const { launch(reduce_, grid_for(job.count), &job); }
void Kernels::queue(const CopyJob& job) const {
  const auto [kernel, grid] = kernel_for(job);
  launch(kernel, grid, &job);
}
Event Kernels::submit(ReduceJob& job, Watchers watchers) const {
  return launch_and_record(reduce_, grid_for(job.count), &job, job.signal, watchers);
}
Event Kernels::submit(CopyJob& job, Watchers watchers) const {
  const auto [kernel, grid] = kernel_for(job);
  if (job.copies != 1 || kernel == copy_long_) return launch_and_record(kernel, grid, &job, job.signal, watchers);
  LoneCopyJob lone{job.sources[0], job.destinations[0], job.bytes[0] / unit_of(job, 0), unit_of(job, 0)};
  return launch_and_record(copy_lone_, grid_for(lone.units), &lone, lone.signal, watchers);
}

Kernels::Grid Kernels::grid_for(int64_t indexes) {
  return {static_cast<unsigned>(std::min((indexes + threads - 1) / threads, most_blocks))};
}

std::pair<void*, Kernels::Grid> Kernels::kernel_for(const CopyJob& job) const {
  int64_t units = 0;
  bool are_wide = true;
  for (int copy = 0; copy < job.copies; ++copy) {
    units = std::max(units, job.bytes[copy] / unit_of(job, copy));
    are_wide = are_wide && unit_of(job, copy) == 16;
  }
  const unsigned blocks = grid_for(units).width;
  const auto copies = static_cast<unsigned>(job.copies);
  const bool is_long = are_wide && int64_t{blocks} * copies > most_signalling_blocks && blocks * threads >= units;
  void* kernel = is_long ? copy_long_ : copy_;
  if (!job.side_by_side) return {kernel, {blocks, copies}};
  if (!is_long) return {kernel, {copies, std::min(blocks, tallest_grid)}};
  const unsigned layers = blocks / tallest_grid + 1;
  return {kernel, {copies, (blocks + layers - 1) / layers, layers}};
}

void Kernels::launch(void* kernel, Grid grid, const void* job) const {
  if (grid.width == 0 || grid.height == 0) return;
  void* argument = const_cast<void*>(job);
  const Context::Scope scope(*context_);
  GPURUN_CUDA(cuLaunchKernel, static_cast<CUfunction>(kernel), grid.width, grid.height, grid.depth, threads, 1, 1, 0,
              stream_of(*context_), &argument, nullptr);
}

Event Kernels::launch_and_record(void* kernel, Grid grid, const void* job, Signal& signal, Watchers watchers) const {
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
