#pragma once

#include <string_view>

#include "base/environment.hpp"

namespace gpurun::rank {

/// Whether the launcher that set `rank_variable` gave this rank CPUs or GPUs of its own, as opposed to starting all
/// ranks alike in the job's allocation. In the first case ranks cannot work out a common plan.
bool launcher_has_bound(std::string_view rank_variable, int local_size, const Environment& environment);

}  // namespace gpurun::rank
