#pragma once

#include "pmpi/collective_arguments.hpp"
#include "pmpi/deferred.hpp"
#include "pmpi/runtime.hpp"
#include "pmpi/staged_call.hpp"

/// Collectives, which stay within the node where their team decides so, and otherwise go to the MPI.
namespace gpurun::pmpi {

/// For a call with one count and type. If so, no other rank would claim it or vote on it, and it needs no staging.
inline bool is_small_on_host(MPI_Count count, MPI_Datatype type, const void* buffer, const void* other = MPI_IN_PLACE) {
  const int size = quick_facts.size_of(type);
  // `surely_on_host` would look up the type and the driver again for each buffer, which takes 4 ns more.
  const auto is_on_host = [](const void* each) {
    return each == MPI_IN_PLACE || quick_facts.host_ranges.contain(each);
  };
  return size != 0 && count * size <= session.small_collective &&
         (device::surely_no_driver() || (is_on_host(buffer) && is_on_host(other)));
}

void take_back_if_rejected(coll::Team& team, int code);

/// For such a call, if members with device memory may be waiting to fuse it.
template <class Call>
int pass_small(MPI_Comm comm, Call call) {
  Exclusive exclusive;
  Communicator* named = session.node != nullptr ? runtime.communicators.find(comm) : nullptr;
  coll::Team* team = named != nullptr ? named->team() : nullptr;
  exclusive.release();
  if (team == nullptr) return call();
  team->pass_unclaimed();
  const int code = call();
  if (code != MPI_SUCCESS) take_back_if_rejected(*team, code);
  return code;
}

int run_collective(const Collective& arguments, Trust trust, const StagedCall& staged);
int start_collective(const Collective& arguments, MPI_Request* request, const StagedCall& staged,
                     FunctionRef<Post()> keep);
int init_collective(const Collective& arguments, MPI_Request* request, const StagedCall& staged);
/// For a persistent one, within an Exclusive. False if this start is the MPI's.
bool start_within_node(Operation& operation);

/// Within a node that uses GPUs it polls, so that a rank takes its messages while it waits.
int barrier(MPI_Comm comm, Proceed proceed);
int start_barrier(MPI_Comm comm, Proceed proceed);

/// A request that is complete when the task is.
MPI_Request request_for(std::shared_ptr<core::Task> task, MPI_Comm comm);

}  // namespace gpurun::pmpi
