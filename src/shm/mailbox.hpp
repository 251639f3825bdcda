#pragma once

#include "shm/futex.hpp"
#include "shm/shared_call.hpp"
#include "shm/spin_lock.hpp"

namespace gpurun::shm {

/// Where a member is asked to copy between its own memory and another's buffer.
struct alignas(64) Mailbox {
  enum class Answer { none, done, out_of_reach, failed };

  /// Held by the one who asks.
  SpinLock lock;
  Futex requests;
  std::atomic<Answer> answer;

  bool writes;
  /// A write is asked for while its buffer is still being filled, so that the member prepares meanwhile.
  enum class Buffer { filling, ready, abandoned };
  std::atomic<Buffer> buffer;
  /// The member's own, if the elements start on a GPU.
  device::Context* context;
  /// The member's elements, and which of their bytes to copy. The runs of their layout are in the heap. With none, they
  /// are `count` bytes.
  device::Address base;
  int64_t count;
  int64_t extent;
  Heap::Offset runs;
  int64_t run_count;
  int64_t first;
  int64_t bytes;

  int origin;
  bool is_on_gpu;
  device::Export exported;
  device::PeerTarget target;
  HostPlace host;
};

}  // namespace gpurun::shm
