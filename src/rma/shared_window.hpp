#pragma once

#include <array>
#include <atomic>
#include <span>

#include "device/peer_check.hpp"
#include "device/reduction.hpp"
#include "shm/heap.hpp"
#include "shm/spin_lock.hpp"

/// Windows over device memory.
namespace gpurun::rma {

/// Memory that a rank has put in a window. It is plain data.
struct Segment {
  device::Address start;
  device::Address end;
  /// For its owner's process. Null for host memory.
  device::Context* context;
  bool is_exported;
  device::Export exported;
  device::PeerTarget target;
};

/// What the ranks of a window within a node share. A slot for each follows it in the heap.
struct alignas(64) SharedWindow {
  struct alignas(64) Slot {
    device::Address base;
    int64_t unit;
    /// In ascending order.
    shm::SpinLock segments_lock;
    shm::Heap::Offset segments;
    size_t segment_count;
    size_t segment_room;

    /// MPI_Win_lock's, which is given in the order of the tickets, so that readers cannot starve a writer.
    alignas(64) std::atomic<uint32_t> tickets;
    std::atomic<uint32_t> next_reader;
    std::atomic<uint32_t> next_writer;
    /// Makes an accumulate atomic.
    shm::SpinLock accumulating;
    /// How often each target has posted for this rank, and how often origins have completed towards it.
    std::array<std::atomic<uint32_t>, device::most_group_members> posts;
    std::atomic<uint64_t> completions;
  };

  static size_t bytes_for(int size) { return sizeof(SharedWindow) + size * sizeof(Slot); }
  static shm::Heap::Offset make(shm::Heap& heap, int size) {
    const shm::Heap::Offset offset = heap.take(bytes_for(size));
    auto& made = heap.get<SharedWindow>(offset);
    made.yet_to_leave = made.size = size;
    return offset;
  }
  std::span<Slot> slots() { return {reinterpret_cast<Slot*>(this + 1), static_cast<size_t>(size)}; }

  /// The last to leave frees it.
  void leave(shm::Heap& heap) {
    if (--yet_to_leave != 0) return;
    for (const Slot& slot : slots()) {
      if (slot.segments != 0) heap.give_back(slot.segments, slot.segment_room * sizeof(Segment));
    }
    heap.give_back(heap.offset_of(this), bytes_for(size));
  }

  int size;
  std::atomic<int> yet_to_leave;
  std::atomic<uint64_t> fence_arrivals;
};

/// A call that the standard forbids.
struct Misuse {
  enum class Kind { range, sync, rank, attach } kind;
};

}  // namespace gpurun::rma
