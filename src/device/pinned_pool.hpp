#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>

#include "device/context.hpp"
#include "device/free_list.hpp"
#include "device/retry_gate.hpp"

namespace gpurun::device {

/// Host memory for staging. Pinned memory is taken on first use, reused, and kept within a limit;
/// what does not fit is pageable, so nobody ever waits for the pool.
class PinnedPool {
  struct Slab {
    std::byte* start;
    FreeList ranges;
  };

 public:
  struct GiveBack {
    PinnedPool* pool;
    Slab* slab;
    size_t bytes;
    void operator()(std::byte* memory) const;
  };
  using Block = std::unique_ptr<std::byte, GiveBack>;

  explicit PinnedPool(size_t limit) : limit_(limit) {}

  /// The process's pool, bounded by `buffers.pool_limit`.
  static PinnedPool& shared();

  Block take(size_t bytes, const Context& context);
  Block take_pageable(size_t bytes);
  /// Pageable memory whose pages cost nothing until they are touched.
  static Block take_sparse(size_t bytes);

  static bool is_pinned(const Block& block) { return block.get_deleter().slab != nullptr; }

  /// Pins memory that the caller keeps for good, if the limit has room for it.
  bool pin(void* memory, size_t bytes, const Context& context);

  [[nodiscard]] size_t pinned_bytes() const { return pinned_; }

 private:
  [[nodiscard]] bool has_room(size_t bytes) const { return bytes <= limit_ - pinned_ && pinning_.is_open(); }
  bool register_pages(void* memory, size_t bytes);

  std::mutex mutex_;
  std::list<Slab> slabs_;
  std::list<Block> spares_;
  size_t limit_;
  size_t pinned_ = 0;
  RetryGate pinning_;
};

using HostBlock = PinnedPool::Block;

}  // namespace gpurun::device
