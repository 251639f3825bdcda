#include "probe/hardware/nvml.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/signals_blocked.hpp"
#include "probe/hardware/nvml_abi.hpp"
#include "probe/hardware/survey.hpp"

namespace gpurun::probe {
namespace {

/// Calls a function of the library by name. One that an older driver lacks is not supported.
template <class Function, class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr ? function(arguments...) : nvml::not_supported;
}

#define NVML(function, ...) call<decltype(nvml::function)>(library, #function __VA_OPT__(, ) __VA_ARGS__)

template <class Fill>
std::string text_from(Fill fill) {
  std::array<char, nvml::longest_text + 1> text{};
  return fill(text.data()) == nvml::success ? text.data() : "";
}

std::string uuid_of(void* library, nvml::Device* handle) {
  return text_from([&](char* text) { return NVML(nvmlDeviceGetUUID, handle, text, nvml::longest_text); });
}

NvmlDevice describe(void* library, nvml::Device* handle) {
  NvmlDevice device{
      .uuid = uuid_of(library, handle),
      .model = text_from([&](char* text) { return NVML(nvmlDeviceGetName, handle, text, nvml::longest_text); })};
  if (nvml::PciInfo pci{}; NVML(nvmlDeviceGetPciInfo_v3, handle, &pci) == nvml::success) {
    device.pci = canonical_pci_id(pci.bus_id.data());
  }
  int mode = 0;
  device.exclusive =
      NVML(nvmlDeviceGetComputeMode, handle, &mode) == nvml::success && mode == nvml::exclusive_process_mode;

  unsigned mig = 0;
  unsigned pending = 0;
  unsigned slots = 0;
  device.mig_enabled = NVML(nvmlDeviceGetMigMode, handle, &mig, &pending) == nvml::success && mig != 0;
  if (device.mig_enabled) NVML(nvmlDeviceGetMaxMigDeviceCount, handle, &slots);
  for (unsigned slot = 0; slot < slots; ++slot) {
    if (nvml::Device* instance = nullptr;
        NVML(nvmlDeviceGetMigDeviceHandleByIndex, handle, slot, &instance) == nvml::success) {
      device.mig_uuids.push_back(uuid_of(library, instance));
    }
  }
  return device;
}

}  // namespace

NvmlAnswer query_nvml() {
  // The driver leaves a thread behind, which would swallow the SIGCHLD that gpurun waits for.
  const SignalsBlocked blocked;
  // Never closed: the library may leave threads and exit handlers behind.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return {.problem = "NVIDIA's driver library libnvidia-ml.so.1 is not installed"};
  if (const int status = NVML(nvmlInit_v2); status != nvml::success) {
    auto* explain = reinterpret_cast<decltype(&nvml::nvmlErrorString)>(dlsym(library, "nvmlErrorString"));
    return {.problem = "NVIDIA's driver does not answer: " +
                       (explain != nullptr ? std::string(explain(status)) : std::to_string(status))};
  }

  NvmlAnswer answer{.driver_version = text_from(
                        [&](char* text) { return NVML(nvmlSystemGetDriverVersion, text, nvml::longest_text); })};
  unsigned count = 0;
  NVML(nvmlDeviceGetCount_v2, &count);
  for (unsigned index = 0; index < count; ++index) {
    // The count may include GPUs that a cgroup forbids. CUDA leaves those out of its numbering.
    if (nvml::Device* handle = nullptr; NVML(nvmlDeviceGetHandleByIndex_v2, index, &handle) == nvml::success) {
      answer.devices.push_back(describe(library, handle));
    }
  }
  NVML(nvmlShutdown);
  std::ranges::stable_sort(answer.devices, {}, &NvmlDevice::pci);
  return answer;
}

}  // namespace gpurun::probe
