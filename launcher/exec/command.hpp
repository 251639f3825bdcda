#pragma once

#include "handoff.hpp"

namespace gpurun {

/// Binds this rank and becomes its program. Returns only if it stays as the program's parent, or on failure.
/// `handoff` has only the options filled in if another launcher started this rank.
int exec_command(const Handoff& handoff);

/// Prints this rank's variables as shell commands.
int env_command(const Options& options);

}  // namespace gpurun
