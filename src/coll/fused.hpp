#pragma once

#include "coll/fused_buffers.hpp"
#include "coll/pause.hpp"
#include "coll/team.hpp"
#include "device/retry_gate.hpp"

namespace gpurun::coll {

/// Blocking collectives with blocks of one size, as one kernel on each GPU that works on all members' own buffers. That
/// takes fewer steps than a plan, and ranks that share a GPU need no turn each. One is kept for each communicator.
class Fused {
 public:
  struct Group {
    shm::Node& node;
    Team& team;
    /// The node's number for each rank.
    std::span<const int> members;
    Idle idle;
  };

  static bool suits(const Call& call, bool spans_gpus);
  /// A small call is fused only on a GPU that all share, where their copies would queue, and with a revocable kernel.
  static bool may_suit_if_small(Kind kind) {
    return kind == Kind::allreduce || kind == Kind::bcast || kind == Kind::allgather || kind == Kind::alltoall;
  }

  /// Yes if the kernels have done the call. Not now for a small reduction that they might do another time, and that
  /// must therefore get their bits. Either is so for all members.
  Answer run(const Group& group, const Call& call, bool is_small);

 private:
  Answer offer(const Group& group, const Call& call, FusedBuffers& buffers);
  Answer decide(const Group& group, const Call& call, bool is_small, Answer own);
  bool work(const Group& group, const Call& call, FusedBuffers& buffers);

  /// After a call for which this member could not prepare, it declines for a while.
  device::RetryGate working_;
  /// All members keep the first alike. The second is the leader's, for calls that may wait for a turn.
  Pause small_pause_;
  Pause turn_pause_;
};

}  // namespace gpurun::coll
