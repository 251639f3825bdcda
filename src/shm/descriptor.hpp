#pragma once

#include <atomic>

#include "device/event.hpp"
#include "device/peer_check.hpp"
#include "shm/envelope.hpp"

namespace gpurun::shm {

/// Says where the payload lies that an empty match message stands for. It is in its sender's part of the segment.
struct alignas(64) Descriptor {
  enum class State : uint32_t {
    /// The receiver has let go of it, or it was never used.
    finished,
    /// The sender is finding out what the payload has to wait for, or waits for its copy to the eager pool.
    preparing,
    /// Its copy to a bounce buffer is put off until more have come. The sender's progress thread makes it on request.
    held,
    /// Its match message could not be sent.
    withdrawn,
    in_eager_pool,
    on_gpu,
    being_read,
    /// The sender's progress thread is to spill it.
    revoked,
    being_moved,
    spilled,
    failed,
  };

  void fail() {
    has_failed = true;
    state = State::failed;
  }

  std::atomic<State> state;
  /// For the sender, since the receiver lets go of a failed one too.
  std::atomic<bool> has_failed;
  /// As the receiver sees it.
  Envelope envelope;
  uint64_t sequence;
  /// How many really empty messages the sender had sent with this envelope, and how many it had begun in all.
  uint64_t empties_before;
  uint64_t all_empties_before;
  int64_t bytes;
  /// Within the sender's eager pool, or within the shared file once it is spilled.
  uint64_t offset;
  /// While it is `on_gpu`, `offset` is that of a shared call in the heap, whose second rank is the receiver.
  bool is_pipelined;
  /// On the sender's GPU: the payload is there.
  std::atomic<device::Fence> written;
  /// On the receiver's GPU, once it is `finished`: the payload has been read.
  device::Fence read;
  /// Set by the receiver, if it had to open the allocation or could not.
  bool started_slowly;
  device::Export exported;
  device::PeerTarget target;
};

}  // namespace gpurun::shm
