#include "device/pinned_pool.hpp"

#include <sys/mman.h>

#include <bit>
#include <new>

#include "base/log.hpp"
#include "device/cuda/driver.hpp"
#include "device/options.hpp"

namespace gpurun::device {
namespace {

// Pinning costs a system call and a lock in the driver, so small blocks share a slab.
constexpr size_t smallest_slab = size_t{4} << 20;
constexpr size_t slab_step = size_t{64} << 10;
// Fresh pages cost more than the copy into them, and a mapping more than a message, so recent pageable blocks are kept.
constexpr size_t most_spares = 64;
constexpr size_t largest_spare = size_t{1} << 30;
constexpr size_t most_spare_bytes = 2 * largest_spare;

size_t in_steps(size_t bytes) { return (std::max<size_t>(bytes, 1) + slab_step - 1) / slab_step * slab_step; }

std::byte* map_pages(size_t bytes, int flags) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

std::byte* map_dense(size_t bytes) {
  std::byte* memory = map_pages(bytes, 0);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

void PinnedPool::GiveBack::operator()(std::byte* memory) const {
  if (pool == nullptr) {
    munmap(memory, bytes);
    return;
  }
  const std::scoped_lock lock(pool->mutex_);
  if (slab != nullptr) return slab->ranges.give_back(memory - slab->start, bytes);
  pool->spares_.push_front(Block(memory, {nullptr, nullptr, bytes}));
  size_t count = 0;
  size_t total = 0;
  pool->spares_.remove_if([&](const Block& spare) {
    return ++count > most_spares || (total += spare.get_deleter().bytes) > most_spare_bytes;
  });
}

PinnedPool& PinnedPool::shared() {
  static auto& pool = *new PinnedPool(options().pool_limit);
  return pool;
}

PinnedPool::Block PinnedPool::take(size_t bytes, const Context& context) {
  std::unique_lock lock(mutex_);
  for (Slab& slab : slabs_) {
    if (const auto offset = slab.ranges.take(bytes)) return {slab.start + *offset, {this, &slab, bytes}};
  }
  const size_t needed = in_steps(bytes);
  if (!has_room(needed)) {
    lock.unlock();
    return take_pageable(bytes);
  }

  // Unpinning would wait for all the program's kernels, so slabs stay. With these sizes few are left unused.
  const size_t size =
      std::min(std::bit_ceil(std::max(needed, smallest_slab)), (limit_ - pinned_) / slab_step * slab_step);
  const Context::Scope scope(context);
  std::byte* start = map_dense(size);
  if (!register_pages(start, size)) return {start, {nullptr, nullptr, size}};
  Slab& slab = slabs_.emplace_back(Slab{start, FreeList(size)});
  slab.ranges.take(bytes);
  return {start, {this, &slab, bytes}};
}

PinnedPool::Block PinnedPool::take_pageable(size_t bytes) {
  bytes = in_steps(bytes);
  const std::scoped_lock lock(mutex_);
  const auto spare =
      std::ranges::find_if(spares_, [&](const Block& each) { return each.get_deleter().bytes >= bytes; });
  if (spare == spares_.end()) return {map_dense(bytes), {bytes <= largest_spare ? this : nullptr, nullptr, bytes}};
  const size_t capacity = spare->get_deleter().bytes;
  Block block(spare->release(), {this, nullptr, capacity});
  spares_.erase(spare);
  return block;
}

PinnedPool::Block PinnedPool::take_sparse(size_t bytes) { return {map_pages(bytes, MAP_NORESERVE), {{}, {}, bytes}}; }

bool PinnedPool::pin(void* memory, size_t bytes, const Context& context) {
  const std::scoped_lock lock(mutex_);
  const Context::Scope scope(context);
  return has_room(bytes) && register_pages(memory, bytes);
}

bool PinnedPool::register_pages(void* memory, size_t bytes) {
  try {
    GPURUN_CUDA(cuMemHostRegister, memory, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    pinned_ += bytes;
    return true;
  } catch (const DriverError& failure) {
    pinning_.note(failure);
    log::warning_once("pinning", std::string("host memory cannot be pinned (") + failure.what() +
                                     "), so device buffers go through slower, pageable memory. Check `ulimit -l`.");
  }
  return false;
}

}  // namespace gpurun::device
