#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "probe/hardware/nvml.hpp"
#include "probe/hardware/survey.hpp"

namespace gpurun::probe {

/// The GPUs of the vendor that has most, by index, before any inherited list applies.
struct Inventory {
  std::vector<plan::Gpu> gpus;
  /// A driver named them, so there are no others, and a UUID that is not among them is wrong.
  bool from_driver = false;
  /// Why GPUs that are on the bus cannot be used, if that is known.
  std::string problem;
};

/// From the PCI tree alone, as for a topology file.
Inventory gpus_in_tree(const std::vector<Device>& devices);

/// Those that the drivers let this process use, placed by the PCI tree. `root` holds sys and dev.
Inventory usable_gpus(const std::vector<Device>& devices, const NvmlAnswer& nvml, const std::filesystem::path& root);

}  // namespace gpurun::probe
