#include "rma/public_copy.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/copies.hpp"
#include "core/slow_paths.hpp"
#include "core/traffic.hpp"

namespace gpurun::rma {
namespace {

constexpr int64_t page_bytes = 4096;

/// Other ranks may be writing the bytes beside them.
void write_changes(const std::byte* now, std::byte* before, std::byte* to, int64_t bytes) {
  for (int64_t begin = 0, end = 0; begin < bytes; begin = end) {
    begin = std::mismatch(now + begin, now + bytes, before + begin).first - now;
    for (end = begin; end < bytes && now[end] != before[end];) ++end;
    std::memcpy(to + begin, now + begin, end - begin);
  }
  std::memcpy(before, now, bytes);
}

}  // namespace

PublicCopy::PublicCopy(device::Address start, int64_t bytes, core::Context& context)
    : private_(core::stretch(start, bytes, &context)),
      public_(device::PinnedPool::take_sparse(bytes)),
      merged_(device::PinnedPool::take_sparse(bytes)) {
  merge(true);
}

void PublicCopy::merge(bool reads_private) {
  const int64_t piece_bytes = std::min(bytes(), int64_t{4} << 20);
  const auto current = reads_private ? device::PinnedPool::shared().take(piece_bytes, *private_.context) : nullptr;
  core::Copies copies;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int64_t first = 0; first < bytes(); first += piece_bytes) {
    const int64_t end = std::min(first + piece_bytes, bytes());
    if (current) {
      core::slow_paths::blame(SlowReason::remote_peer);
      core::slow_paths::note_copy(end - first);
      core::traffic::add(core::traffic::Path::staged, end - first);
      copies.pack(private_, core::Packed::host(current.get()), end - first, first);
      copies.wait();
    }
    int64_t stale_from = first;
    const auto refresh_up_to = [&](int64_t place) {
      copies.unpack(private_, core::Packed::host(merged_.get() + stale_from), place - stale_from, stale_from);
      core::traffic::add(core::traffic::Path::staged, place - stale_from);
    };
    for (int64_t page = first; page < end; page += page_bytes) {
      const int64_t length = std::min(page_bytes, end - page);
      std::byte* merged = merged_.get() + page;
      if (current && std::memcmp(current.get() + (page - first), merged, length) != 0)
        write_changes(current.get() + (page - first), merged, data() + page, length);
      if (std::memcmp(data() + page, merged, length) != 0) {
        std::memcpy(merged, data() + page, length);
        continue;
      }
      if (stale_from < page) refresh_up_to(page);
      stale_from = page + length;
    }
    refresh_up_to(end);
  }
  copies.wait();
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void PublicCopy::refresh_private() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (std::memcmp(data(), merged_.get(), bytes()) != 0 && has_private()) merge(true);
}

bool PublicCopy::has_private() const {
  return core::out_of_cpu_reach(private_.base) && core::out_of_cpu_reach(private_.base + bytes() - 1);
}

}  // namespace gpurun::rma
