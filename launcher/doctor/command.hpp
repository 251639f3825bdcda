#pragma once

#include "options.hpp"

namespace gpurun {

/// `gpurun doctor`: checks this machine and the program's MPI. Returns 1 if a check fails.
int doctor_command(const Options& options);

}  // namespace gpurun
