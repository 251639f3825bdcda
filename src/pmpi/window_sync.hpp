#pragma once

#include "pmpi/mpi.hpp"

/// The calls that begin and end a window's epochs.
namespace gpurun::pmpi {

/// In place of a rank.
constexpr int all_targets = INT32_MIN;

int fence(int asserted, MPI_Win win, Proceed proceed);
int post(MPI_Group group, MPI_Win win, Proceed proceed);
int start_access(MPI_Group group, MPI_Win win, Proceed proceed);
int complete_access(MPI_Win win, Proceed proceed);
/// Blocks if there is no `flag`.
int end_exposure(MPI_Win win, int* flag, Proceed proceed);
int lock(int kind, int target, int asserted, MPI_Win win, Proceed proceed);
int unlock(int target, MPI_Win win, Proceed proceed);
int flush(int target, MPI_Win win, Proceed proceed);
int sync_copies(MPI_Win win, Proceed proceed);
/// Programs are written for the unified model, where a barrier is enough between an access and the target's own use.
int merge_around(Proceed barrier);

}  // namespace gpurun::pmpi
