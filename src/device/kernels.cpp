#include "device/kernels.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "base/log.hpp"
#include "device/options.hpp"

extern "C" const unsigned char gpurun_kernel_image[];

namespace gpurun::device {

Kernels::Kernels(const Context& context) : context_(&context) {
  const Context::Scope scope(context);
  CUmodule module{};
  GPURUN_CUDA(cuModuleLoadData, &module, gpurun_kernel_image);
  GPURUN_CUDA(cuModuleGetFunction, &pack_, module, "gpurun_pack");
  GPURUN_CUDA(cuModuleGetFunction, &reduce_, module, "gpurun_reduce");
  GPURUN_CUDA(cuModuleGetFunction, &exchange_, module, "gpurun_exchange");
}

const Kernels* Kernels::in(const Context& context) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<const Context*, std::optional<Kernels>>;
  const std::scoped_lock lock(mutex);
  auto [entry, first] = loaded.try_emplace(&context);
  if (first && !options().kernels) log::explain_once("kernels", "no kernels are used: buffers.kernels is off");
  if (first && options().kernels) {
    try {
      entry->second = Kernels(context);
    } catch (const DriverError& failure) {
      log::explain_once("kernels", std::string("no kernels are used: ") + failure.what() +
                                       ". Build gpurun with a CUDA Toolkit that suits this GPU and driver.");
    }
  }
  return entry->second ? &*entry->second : nullptr;
}

void Kernels::launch(CUfunction kernel, int64_t indexes, const void* job) const {
  constexpr int64_t threads = 256;
  constexpr int64_t most_blocks = 1 << 20;
  if (indexes == 0) return;
  const auto blocks = static_cast<unsigned>(std::min((indexes + threads - 1) / threads, most_blocks));
  void* argument = const_cast<void*>(job);
  const Context::Scope scope(*context_);
  GPURUN_CUDA(cuLaunchKernel, kernel, blocks, 1, 1, threads, 1, 1, 0, context_->stream(), &argument, nullptr);
}

}  // namespace gpurun::device
