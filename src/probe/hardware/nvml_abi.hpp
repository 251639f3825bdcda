#pragma once

#include <array>

/// The little of NVML's ABI that gpurun uses. Not every CUDA Toolkit has nvml.h.
namespace gpurun::nvml {

enum Status : int { success = 0, invalid_argument = 2, not_supported = 3, no_permission = 4, not_found = 6 };

inline constexpr int exclusive_process_mode = 3;
inline constexpr unsigned longest_text = 96;

struct Device;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

extern "C" {
int nvmlInit_v2();
int nvmlShutdown();
const char* nvmlErrorString(int status);
int nvmlSystemGetDriverVersion(char* text, unsigned size);
int nvmlDeviceGetCount_v2(unsigned* count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device);
int nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* info);
int nvmlDeviceGetUUID(Device* device, char* text, unsigned size);
int nvmlDeviceGetName(Device* device, char* text, unsigned size);
int nvmlDeviceGetComputeMode(Device* device, int* mode);
int nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending);
int nvmlDeviceGetMaxMigDeviceCount(Device* device, unsigned* count);
int nvmlDeviceGetMigDeviceHandleByIndex(Device* device, unsigned index, Device** instance);
}

}  // namespace gpurun::nvml
