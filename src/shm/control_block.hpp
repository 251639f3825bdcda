#pragma once

#include <atomic>
#include <span>

#include "device/peer_check.hpp"
#include "shm/heap.hpp"

namespace gpurun::shm {

/// What a member tells the others, so that one kernel can work on all their buffers. It is plain data.
struct BufferDescriptor {
  int64_t block_bytes;
  bool takes_turns;
  /// `send` is a bounce buffer, and others cannot reach `receive`.
  bool is_copy;
  /// No rank is to work for the others on its GPU.
  bool wants_own_share;
  device::Export send;
  device::Export receive;
  device::PeerTarget target;
};

/// Where the members of one communicator find out which of its collective calls bypass the MPI. Calls are numbered from
/// one. A slot for each member follows it in the heap.
struct alignas(64) ControlBlock {
  struct alignas(64) Slot {
    /// The latest call that the member has given to the MPI, or would like to.
    std::atomic<uint64_t> passed;
    /// Its latest answers to the questions of a blocking call, each with that call's number.
    std::atomic<uint64_t> willing;
    std::atomic<uint64_t> ready_for_one_worker;
    std::atomic<uint64_t> ready;
    std::atomic<uint64_t> finished;
    /// Twice the number of the latest barrier that it has come to, and one more unless it gives that to the MPI.
    std::atomic<uint64_t> barrier;
    /// Of its BufferDescriptor, from its first fused call on.
    Heap::Offset buffers;
  };

  static size_t bytes_for(int size) { return sizeof(ControlBlock) + size * sizeof(Slot); }
  std::span<Slot> slots() { return {reinterpret_cast<Slot*>(this + 1), static_cast<size_t>(size)}; }

  /// These belong to the directory.
  uint64_t context_id;
  Heap::Offset next;
  int yet_to_leave;
  int size;

  /// The latest call that a member has tried to claim.
  std::atomic<uint64_t> claimed;
  SpinLock lock;
  /// The SharedCalls that some members have yet to come to, in order.
  Heap::Offset first_call;
  Heap::Offset last_call;
  int open_calls;
};

/// The control blocks of a node, by context id.
class Directory {
 public:
  /// Null for all members alike, if there is no room.
  ControlBlock* enter(Heap& heap, uint64_t context_id, int size);
  void leave(Heap& heap, ControlBlock& block);

 private:
  SpinLock lock_;
  /// It stays so, because a member that has been turned away does not ask again.
  bool is_closed_;
  std::array<Heap::Offset, size_t{1} << 14> buckets_;
};

}  // namespace gpurun::shm
