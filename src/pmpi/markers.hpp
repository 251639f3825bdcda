#pragma once

#include "pmpi/operation.hpp"

/// The receiving side of the bypass. A payload that goes around the MPI is announced by a marker: an empty message
/// on the program's own communicator and tag, which the MPI matches and orders. Use all of it within an Exclusive.
namespace gpurun::pmpi {

/// Above this size, pinning a stand-in that a bypassed message never touches is a waste worth avoiding.
constexpr int64_t large_message = int64_t{1} << 20;

/// If the message that `status` describes is a marker, its offer. `before` is the receive that matched it, or null if
/// that was the latest. With `matched` false the message stays in the MPI's queue, as after a probe.
std::optional<staging::Arrival> offer_behind(Communicator& named, const MPI_Status& status, const Operation* before,
                                             bool matched, staging::Deliveries& deliveries);

/// Queues the copy of an offer into the receive's buffer.
void deliver(Operation& receive, staging::Arrival arrival, staging::Deliveries& deliveries);

/// For a receive that has its outcome: queues the copy of whatever it got, staged or offered, to its buffer.
void settle(Operation& receive, staging::Deliveries& deliveries);

/// Makes `status` describe the payload and not the marker.
inline void patch(MPI_Status& status, const Operation& receive) {
  if (receive.delivered) set_bytes(status, *receive.delivered);
}

/// Fetches payloads that senders are waiting to be rid of, for any receive that has been posted.
void relieve_senders();

/// True if a sender may come to wait for `relieve_senders`, so that this rank should poll and not block.
inline bool senders_may_wait() { return operations.first_listed() != nullptr && device::driver_found != nullptr; }

}  // namespace gpurun::pmpi
