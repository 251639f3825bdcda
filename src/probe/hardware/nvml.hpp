#pragma once

#include <string>
#include <vector>

namespace gpurun::probe {

struct NvmlDevice {
  std::string pci;
  std::string uuid;
  std::string model;
  /// Its compute mode admits one process.
  bool exclusive = false;
  bool mig_enabled = false;
  std::vector<std::string> mig_uuids;
};

struct NvmlAnswer {
  /// Why the driver could not be asked; empty if it was.
  std::string problem;
  std::string driver_version;
  /// Those that this process may open, in PCI order.
  std::vector<NvmlDevice> devices;
};

/// Asks NVIDIA's management library, which does not start CUDA.
NvmlAnswer query_nvml();

}  // namespace gpurun::probe
