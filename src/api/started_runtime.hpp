#pragma once

#include "plan/machine.hpp"

/// A GPU runtime reads its list of GPUs once, when it starts, which a GPU-aware MPI_Init may already have made it do.
namespace gpurun::api {

bool runtime_has_started(plan::Vendor vendor);

/// The GPU's ordinal in a runtime that has started. Under CUDA it also becomes the calling thread's device.
int select_in_started_runtime(const plan::Gpu& gpu);

}  // namespace gpurun::api
