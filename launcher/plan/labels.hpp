#pragma once

#include <string>
#include <string_view>

#include "plan/plan.hpp"

/// Words that the table and the picture share.
namespace gpurun::plan {

/// `4 ranks on 128 cores and 4 NVIDIA GPUs`
std::string headline(const Machine& machine, const Plan& plan);

/// `rank 3`, or `ranks 0-2,5`
std::string name_ranks(const IdList& ranks);

/// At most `width` printable ASCII characters, with the middle left out if need be.
std::string abridge(std::string_view text, std::size_t width);

/// The GPU's entry in the vendor's list, with a UUID abridged.
std::string gpu_label(const Gpu& gpu);

}  // namespace gpurun::plan
