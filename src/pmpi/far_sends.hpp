#pragma once

#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

/// From this size on, a rank does not hold all of a pipelined message in host memory where it can help it.
bool is_huge(int64_t bytes);

/// Starts a large send to another node, in pieces if its receiver accepts that while the payload is being copied out.
/// False if the send is still to be made. With `blocking`, the caller must wait next. Call it outside any Exclusive.
bool send_far(SendMode mode, const Message& message, const Located& payload, bool blocking, MPI_Request* request);
/// The same for a start of a persistent send. If true, it has either its `pieces` or a filled stand-in.
bool start_far(Operation& send, const Located& payload, Exclusive& exclusive);

}  // namespace gpurun::pmpi
