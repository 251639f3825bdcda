#pragma once

#include <array>

namespace gpurun::variables {

/// The vendors' variables that limit which GPUs a process sees.
inline constexpr std::array gpu_lists{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                      "ZE_AFFINITY_MASK"};

}  // namespace gpurun::variables
