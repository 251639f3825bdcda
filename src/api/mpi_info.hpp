#pragma once

#include <gpurun/gpurun.h>

namespace gpurun::api {

/// Throws before MPI_Init, and if `buffers.mode` asks for what the MPI cannot do.
const gpurun_mpi_info& mpi_info();

/// Before MPI_Init, turns on the MPI's CUDA support if `buffers.mode` is direct.
void prepare_mpi();

}  // namespace gpurun::api
