#pragma once

#include "pmpi/collective_arguments.hpp"
#include "pmpi/deferred.hpp"
#include "pmpi/staged_call.hpp"

/// Large collectives that take a way of gpurun's own, across nodes or through NCCL, once all their ranks have voted for
/// it. Call these outside any Exclusive, and only if `session.agrees`.
namespace gpurun::pmpi {

/// False on all ranks alike if the call is still to be made.
bool run_by_agreement(const Collective& arguments, Trust trust);
/// Starts any nonblocking call, by `start_plainly` unless its ranks have agreed. `keep` is asked once the arguments
/// have been staged.
int start_by_agreement(const Collective& arguments, MPI_Request& request, const StagedCall& staged,
                       FunctionRef<Post()> keep, Proceed start_plainly);
/// Starting a call may wait for no vote. Its ranks hold it where all wait anyway: in a barrier, an Allreduce or
/// MPI_Wait.
void hold_owed_vote(MPI_Comm comm);

}  // namespace gpurun::pmpi
