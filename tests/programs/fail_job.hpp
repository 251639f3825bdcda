#pragma once

#include <cstdlib>

/// Ends the job from one rank. MPI_Abort would too, but Hydra then drops the reason if it has not read it yet.
[[noreturn]] inline void fail_job() { std::_Exit(1); }
