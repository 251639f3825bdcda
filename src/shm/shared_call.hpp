#pragma once

#include <array>
#include <atomic>
#include <span>

#include "device/peer_check.hpp"
#include "shm/heap.hpp"

namespace gpurun::shm {

/// A set of a call's ranks, with a bit for each.
using Ranks = uint64_t;

constexpr Ranks only(int rank) { return Ranks{1} << rank; }
constexpr Ranks ranks_below(int rank) { return rank == 64 ? ~Ranks{0} : only(rank) - 1; }

/// A member's host memory that the others can read.
struct HostPlace {
  bool is_in_eager_pool;
  /// Within that pool, or else within the shared file.
  uint64_t offset;
};

/// Some of a pipe's bytes, in packed order.
struct alignas(64) Piece {
  /// Written last. The rest stays as it is until each reader has cleared its bit.
  std::atomic<Ranks> unread;
  int64_t first;
  int64_t bytes;
  /// Set by a reader that cannot use it where it is. The writer then adds a copy in host memory.
  std::atomic<bool> is_wanted_on_host;
  std::atomic<bool> is_on_host;
  HostPlace host;
  /// For the writer's own process. Null for memory that is not on a GPU.
  device::Context* context;
  device::Export exported;
};

/// Bytes on their way from one rank to some others.
struct Pipe {
  Ranks readers;
  int64_t tag;
  int64_t bytes;
  device::PeerTarget target;
  /// For the report: a reader with device memory has asked for host memory.
  std::atomic<bool> is_out_of_reach;
  std::array<Piece, 2> pieces;
};

/// A reader's request that the call's one writer makes its copy.
struct Push {
  enum class State : char { none, wanted, running, done, declined };

  /// Written last.
  std::atomic<State> state;
  /// These two are the writer's own.
  device::Context* context;
  device::Address from;
  int64_t bytes;
  device::Export to;
};

/// What the ranks of one call share. A slot for each follows it in the heap.
struct alignas(64) SharedCall {
  struct alignas(64) Slot {
    int pipe_count;
    std::atomic<Heap::Offset> pipes;
    Push push;
  };

  static size_t bytes_for(int size) { return sizeof(SharedCall) + size * sizeof(Slot); }
  static SharedCall& make(Heap& heap, int size) {
    SharedCall& call = heap.get<SharedCall>(heap.take(bytes_for(size)));
    call.yet_to_leave = call.yet_to_come = call.size = size;
    return call;
  }

  std::span<Slot> slots() { return {reinterpret_cast<Slot*>(this + 1), static_cast<size_t>(size)}; }

  /// The last to leave frees it.
  void leave(Heap& heap) {
    if (--yet_to_leave != 0) return;
    for (const Slot& slot : slots()) {
      if (slot.pipes != 0) heap.give_back(slot.pipes, slot.pipe_count * sizeof(Pipe));
    }
    heap.give_back(heap.offset_of(this), bytes_for(size));
  }

  int size;
  /// Traffic is spread over the links, at the price of a further step.
  bool spans_gpus;
  /// No rank works for the others on its GPU.
  bool each_does_own_share;
  /// It then fails on all ranks that have not finished.
  std::atomic<bool> has_failed;
  /// These three belong to the control block that lists it.
  uint64_t number;
  Heap::Offset next;
  int yet_to_come;
  alignas(64) std::atomic<int> yet_to_leave;
};

/// A rank's part in a call, which it leaves when this ends.
struct Leave {
  Heap* heap;
  void operator()(SharedCall* call) const { call->leave(*heap); }
};
using JoinedCall = std::unique_ptr<SharedCall, Leave>;

}  // namespace gpurun::shm
