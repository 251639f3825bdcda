#pragma once

#include "options.hpp"

namespace gpurun {

/// Starts a job through the site's launcher and waits for it. Returns gpurun's exit status.
int run_command(const Options& options);

}  // namespace gpurun
