#pragma once

#include <vector>

#include "probe/hardware/survey.hpp"

namespace gpurun::probe {

/// The working cards of the machine's best fabric. Ranks on different fabrics could not reach each other.
std::vector<plan::Nic> fast_nics(const std::vector<Device>& devices);

}  // namespace gpurun::probe
