#pragma once

#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "plan/plan.hpp"
#include "probe/hardware/gpus.hpp"

namespace gpurun::probe {

/// The GPUs that the inherited list allows, in its order and under its names; all of them without one.
/// A list that the driver would cut short is cut in the same place, with a warning.
std::vector<plan::Gpu> allocated_gpus(const Inventory& inventory, const Environment& environment,
                                      std::vector<plan::Warning>& warnings);

/// Those of `gpus` that the value of `--gpus` names. Throws `Error` if it names any other.
std::vector<plan::Gpu> select_gpus(const std::vector<plan::Gpu>& gpus, std::string_view list);

}  // namespace gpurun::probe
