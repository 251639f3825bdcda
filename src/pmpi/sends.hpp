#pragma once

#include "pmpi/operation.hpp"

namespace gpurun::pmpi {

/// It is not empty, so the receiver cannot take it for a match message, and it needs no staging.
[[gnu::always_inline]] inline bool is_plain_send(const Elements& elements) {
  return elements.count > 0 && quick_facts.size_of(elements.type) != 0 && surely_on_host(elements);
}

/// Blocks if there is no `request`.
int send(SendMode mode, const Message& message, MPI_Request* request);
/// Starts one that its caller will wait for at once.
int send_in_exchange(const Message& message, MPI_Request* request);
int send_init(SendMode mode, const Message& message, MPI_Request* request);
/// Starts a send of what the buffer holds now, wherever that is, and leaves the buffer free.
int send_snapshot(const Message& message, MPI_Request* request);

/// For a message that describes `buffers`, which have been filled.
int send_from_host(SendMode mode, const Message& message, std::shared_ptr<HostBuffers> buffers, MPI_Request* request);

/// Starts persistent requests of any kind.
int start(int count, MPI_Request* requests);

/// True for a send that its receiver could take for a match message.
bool is_empty(const Message& message);
/// Counts such a send, once the MPI has made it. Use it within an Exclusive.
void count_empty(const Message& message);

/// True if a large payload to or from `rank` will probably not pass through the MPI. Use it within an Exclusive.
bool bypass_is_likely(const Message& message, Communicator* named);

}  // namespace gpurun::pmpi
