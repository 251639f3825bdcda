#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "plan/machine.hpp"

/// What the kernel's AMD and Intel drivers tell through `root`/sys and `root`/dev, without starting a runtime.
namespace gpurun::probe {

/// The GPUs and partitions that this process may open, numbered as ROCr numbers them, and not yet placed.
std::vector<plan::Gpu> amd_gpus(const std::filesystem::path& root);

/// How many devices Level Zero makes of an Intel card: none if this process may not open it, or one for each tile.
int level_zero_devices(const std::string& pci, const std::filesystem::path& root);

}  // namespace gpurun::probe
