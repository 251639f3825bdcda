#pragma once

#include "base/environment.hpp"
#include "config/settings.hpp"
#include "exec/job_folder.hpp"
#include "plan/machine.hpp"

/// The job's CUDA Multi-Process Service daemon on this node.
namespace gpurun::mps {

/// Throws an Error if this node has no program to start one with.
void require_program(const Environment& environment);

/// Where `launch.mps` asks for it, starts a daemon for `gpus`, unless another rank has or one was running already, and
/// points `environment` at it. `ranks` is the number on this node.
void provide(const Settings& settings, const JobFolder& folder, const std::vector<plan::Gpu>& gpus, int ranks,
             Environment& environment);

/// Ends the daemons that gpurun started for the job, unless another job still uses them.
void stop(const JobFolder& folder);

}  // namespace gpurun::mps
