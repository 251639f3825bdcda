#pragma once

#include "device/kernel_bodies.hpp"
#include "pmpi/mpi.hpp"

namespace gpurun::pmpi {

/// False unless the reduction kernel does what `op` does on `type`.
bool choose_operator(MPI_Datatype type, MPI_Op op, device::Operator& chosen, device::Number& number);

}  // namespace gpurun::pmpi
