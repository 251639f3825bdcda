#pragma once

#include "plan/plan.hpp"

namespace gpurun::plan {

/// A plan with no ranks yet, but with its visibility and warnings. Throws `Error` if the ranks cannot have their GPUs.
Plan check_gpus(const Machine& machine, int ranks, const Settings::Place& settings);

/// Throws `Error` if the ranks cannot have their cores, and warns if they must share them.
void check_cores(const Machine& machine, int ranks, const Settings& settings, std::vector<Warning>& warnings);

}  // namespace gpurun::plan
