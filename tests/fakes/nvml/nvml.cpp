// A stand-in for libnvidia-ml.so.1 with the GPUs of fakes/identity.hpp. Variables shape it:
//
//   FAKE_HIDDEN_GPUS=0,2   a cgroup forbids these      FAKE_MIG=1:3      GPU 1 has three MIG instances
//   FAKE_EXCLUSIVE=1       exclusive compute mode      FAKE_NVML_INIT=9  nvmlInit fails with this status
//   FAKE_NVML_TELLS=1      nvmlInit says so on stderr

#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "fakes/identity.hpp"
#include "probe/hardware/nvml_abi.hpp"

namespace gpurun::nvml {

struct Device {
  int gpu;
  /// Negative for the whole card.
  int instance;
};

namespace {

constexpr unsigned mig_slots = 7;

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int number(const std::string& text) { return static_cast<int>(std::strtol(text.c_str(), nullptr, 10)); }

Device* handle(int gpu, int instance) {
  static std::map<std::pair<int, int>, Device> devices;
  return &devices.try_emplace({gpu, instance}, Device{gpu, instance}).first->second;
}

/// Negative where MIG is off.
int mig_instances(const Device* device) {
  const std::string list = "," + setting("FAKE_MIG");
  const std::string key = "," + std::to_string(device->gpu) + ":";
  const std::size_t at = list.find(key);
  return at == std::string::npos ? -1 : number(list.substr(at + key.size()));
}

int copy(const std::string& value, char* text, unsigned size) {
  std::snprintf(text, size, "%s", value.c_str());
  return success;
}

}  // namespace

// The real library leaves a thread behind too, which takes any signal that it has not inherited as blocked.
int nvmlInit_v2() {
  if (!setting("FAKE_NVML_TELLS").empty()) std::fputs("NVML starts\n", stderr);
  std::thread([] {
    for (;;) pause();
  }).detach();
  return number(setting("FAKE_NVML_INIT"));
}

int nvmlShutdown() { return success; }

const char* nvmlErrorString(int status) {
  return status == 9 ? "Driver Not Loaded" : status == 18 ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char* text, unsigned size) { return copy("580.00", text, size); }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = fakes::gpu_count();
  return success;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device) {
  if (std::cmp_greater_equal(index, fakes::gpu_count())) return invalid_argument;
  const std::string hidden = "," + setting("FAKE_HIDDEN_GPUS") + ",";
  if (hidden.find("," + std::to_string(index) + ",") != std::string::npos) return no_permission;
  *device = handle(static_cast<int>(index), -1);
  return success;
}

int nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* info) {
  // The driver writes eight digits of domain.
  return copy("0000" + fakes::gpu_pci_id(device->gpu), info->bus_id.data(), info->bus_id.size());
}

int nvmlDeviceGetUUID(Device* device, char* text, unsigned size) {
  std::string uuid = fakes::gpu_uuid(device->gpu);
  if (device->instance >= 0) uuid.replace(0, 3, "MIG").back() = static_cast<char>('1' + device->instance);
  return copy(uuid, text, size);
}

int nvmlDeviceGetName(Device* /*device*/, char* text, unsigned size) { return copy("Stand-in GPU", text, size); }

int nvmlDeviceGetComputeMode(Device* /*device*/, int* mode) {
  *mode = number(setting("FAKE_EXCLUSIVE")) != 0 ? exclusive_process_mode : 0;
  return success;
}

int nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending) {
  *current = *pending = mig_instances(device) >= 0 ? 1 : 0;
  return success;
}

int nvmlDeviceGetMaxMigDeviceCount(Device* /*device*/, unsigned* count) {
  *count = mig_slots;
  return success;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device* device, unsigned index, Device** instance) {
  if (std::cmp_greater_equal(index, mig_instances(device))) return not_found;
  *instance = handle(device->gpu, static_cast<int>(index));
  return success;
}

}  // namespace gpurun::nvml
