#pragma once

#include <chrono>

#include "coll/fused_buffers.hpp"
#include "device/retry_gate.hpp"
#include "shm/node.hpp"

namespace gpurun::coll {

/// Blocking collectives with blocks of one size, as one kernel on each GPU that works on all members' own buffers. That
/// takes fewer steps than a plan, and ranks that share a GPU need no turn each. One is kept for each communicator.
class Fused {
 public:
  /// The same for all members.
  static bool suits(const Call& call, const shm::SharedCall& shared);

  /// True if the kernels have done the call, which is then so for all members. `members` has the node's number for
  /// each.
  bool run(shm::Node& node, shm::SharedCall& shared, std::span<const int> members, const Call& call, Idle idle);

 private:
  using Clock = std::chrono::steady_clock;

  bool all_agree(shm::SharedCall& shared, const Call& call, Idle idle);
  bool work(shm::Node& node, shm::SharedCall& shared, std::span<const int> members, const Call& call,
            FusedBuffers& buffers, Idle idle);

  /// After a call for which this member could not prepare, it declines for a while.
  device::RetryGate working_;
  /// How many small calls the leader declines before it tries a kernel again, and how many it did last time.
  int calls_to_decline_ = 0;
  int last_pause_ = 0;
};

}  // namespace gpurun::coll
