#pragma once

#include "pmpi/collective_arguments.hpp"
#include "pmpi/deferred.hpp"
#include "pmpi/staged_call.hpp"

/// Large collectives that take a way of gpurun's own, across nodes or through NCCL, once all their ranks have voted for
/// it. Call these outside any Exclusive, and only if `session.agrees`.
namespace gpurun::pmpi {

/// False on all ranks alike if the call is still to be made.
bool run_by_agreement(const Collective& arguments, Trust trust);
/// The same for a nonblocking call, whose request it gives. `keep` is asked once the arguments have been staged.
std::optional<MPI_Request> start_by_agreement(const Collective& arguments, const StagedCall& staged,
                                              FunctionRef<Post()> keep);
/// Nonblocking calls may wait for no vote. Their ranks hold it in a barrier or an Allreduce, where all wait anyway.
void hold_owed_vote(MPI_Comm comm);

}  // namespace gpurun::pmpi
