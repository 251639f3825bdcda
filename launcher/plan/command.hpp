#pragma once

#include "options.hpp"

namespace gpurun {

/// `gpurun plan`: shows where this node's ranks would run, and starts nothing.
int plan_command(const Options& options);

}  // namespace gpurun
