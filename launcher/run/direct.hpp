#pragma once

#include "probe/job/program.hpp"

namespace gpurun {

/// For `--buffers=direct`: the variables that turn the MPI's CUDA support on. Throws an Error if the MPI's files show
/// that it has none. Where they do not tell, the preloaded library asks the MPI at MPI_Init.
Environment prepare_direct_buffers(const probe::Program& program, const Environment& environment);

}  // namespace gpurun
