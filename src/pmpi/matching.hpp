#pragma once

#include "pmpi/runtime.hpp"

/// The receiving side of the bypass. A payload that goes around the MPI has a match message: an empty one on the
/// program's own communicator and tag, which the MPI matches and orders. Use all of it within an Exclusive.
namespace gpurun::pmpi {

/// Above this size, pinning a bounce buffer that a bypassed message never touches is a waste worth avoiding.
constexpr int64_t large_message = int64_t{1} << 20;

/// For a posted receive that has its outcome: finds out whether it has matched a match message, and if so starts the
/// delivery. False while that depends on an earlier receive that is not complete.
bool identify(Operation& receive);

/// Makes the task that copies a payload into the receive's buffer.
void deliver(Operation& receive, const Payload& payload);
int64_t size_of(const Payload& payload);

/// For a message that a probe has found and left: corrects its size. False while that is not known.
bool describe_probed(Communicator& named, MPI_Status& status);

/// Makes `status` describe the payload and not the match message.
inline void patch(MPI_Status& status, const Operation& receive) {
  if (receive.delivered) set_bytes(status, *receive.delivered);
}

/// Starts to fetch the payloads that senders are waiting to be rid of, for any receive that has been posted. This
/// rank's own held copies start too.
void relieve_senders();

/// True if a sender may come to wait for `relieve_senders`, so that this rank should poll and not block.
inline bool senders_may_wait() {
  return !runtime.posted.empty() && device::driver_found != nullptr && session.bypass->node.has_gpu_users();
}

}  // namespace gpurun::pmpi
