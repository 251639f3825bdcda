#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/environment.hpp"

namespace gpurun::probe {

/// The indexes of the job's GPUs on this node, for when Slurm leaves the vendor's list unset, as it does under
/// `--gpu-bind=none`. Nothing if all of the `visible` GPUs are the job's: a cgroup that hides the rest also renumbers
/// them. Throws `Error` if only some are, and Slurm does not say which.
std::optional<std::string> slurm_gpu_list(const Environment& environment, std::optional<std::size_t> visible);

/// The GPU indexes in one node's line of `scontrol --details show job`: `GRES=gpu:a100:2(IDX:0,2-3)` gives `0,2,3`.
std::string gpu_indexes_in(std::string_view line);

}  // namespace gpurun::probe
