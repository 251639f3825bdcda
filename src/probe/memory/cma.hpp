#pragma once

#include "base/environment.hpp"

/// Cross-memory attach: one process reading another's memory, which MPIs use for large messages within a node.
namespace gpurun::probe {

/// 0 if a process here may read another's memory, or else the errno that forbids it. It tries, in child processes.
int cma_error();

/// The variables that turn that copy path off, less those of each MPI for which the user has chosen a path.
Environment cma_off_variables(const Environment& environment);

/// For a rank: `cma_off_variables` where the read is forbidden, and otherwise nothing.
Environment cma_workaround(const Environment& environment);

}  // namespace gpurun::probe
