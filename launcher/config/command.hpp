#pragma once

#include "options.hpp"

namespace gpurun {

/// `gpurun config`: every setting, its value, and where that came from.
int config_command(const Options& options);

}  // namespace gpurun
