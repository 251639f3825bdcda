#pragma once

#include <functional>
#include <span>

#include "pmpi/host_buffers.hpp"
#include "pmpi/late_vote.hpp"

/// Nonblocking collectives across nodes, where no thread of gpurun's may call the MPI. Such a call cannot move on while
/// the program sits in another, so its way is chosen late. A rank that waits for it votes for gpurun's own way. One
/// that first makes any other call that may wait or poll votes against, and gives it to the MPI at once.
namespace gpurun::pmpi {

/// The MPI's own nonblocking call, with a copy of its other arguments.
using Post = std::function<int(MPI_Comm comm, MPI_Request* request)>;

struct DeferredCall {
  /// A private communicator of the same ranks.
  std::shared_ptr<const MPI_Comm> whole;
  /// Blocks. False on all ranks alike if the call is still to be made.
  std::function<bool()> carry;
  Post post;
  /// What stands in for device memory in `post`, already filled. Null if there is none.
  std::shared_ptr<HostBuffers> buffers;
};

/// Call these outside any Exclusive. The first gives the program's request.
MPI_Request defer(DeferredCall call, MPI_Comm comm);
/// For a call that returns only when all these requests are complete. With none, it gives all deferred calls to the
/// MPI.
void settle_deferred(std::span<const MPI_Request> awaited);
/// The same, after any vote that has been put off.
void settle_before_waiting(std::span<const MPI_Request> awaited);

inline void before_waiting(int count = 0, const MPI_Request* awaited = nullptr) {
  look_at_thread();
  if (session.has_deferred || session.has_late_vote) [[unlikely]]
    settle_before_waiting({awaited, awaited != nullptr && count > 0 ? static_cast<size_t>(count) : 0});
}

}  // namespace gpurun::pmpi
