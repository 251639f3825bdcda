#include "core/fetch.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace gpurun::core {
namespace {

/// Stands in each byte until it has arrived. Data that holds it too has to wait for the event, as longer data would.
constexpr unsigned char absent = 0xa7;
constexpr int64_t most_watched = 64;

bool have_all_arrived(std::span<unsigned char> bytes) {
  const auto is_absent = [](unsigned char& byte) {
    return std::atomic_ref(byte).load(std::memory_order_acquire) == absent;
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(30);
  while (std::ranges::all_of(bytes, is_absent) && std::chrono::steady_clock::now() < deadline) {
  }
  return std::ranges::none_of(bytes, is_absent);
}

}  // namespace

Fetch::Fetch(const Region& from, Packed to, int64_t bytes, int64_t first) {
  if (from.context != nullptr && to.context == nullptr && bytes <= most_watched)
    watched_ = {reinterpret_cast<unsigned char*>(to.address), static_cast<size_t>(bytes)};
  std::ranges::fill(watched_, absent);
  Copies copies;
  copies.pack(from, to, bytes, first);
  events_ = copies.submit();
}

void Fetch::wait() const {
  if (!watched_.empty() && have_all_arrived(watched_)) return;
  for (const device::Event& event : events_) event.wait();
}

}  // namespace gpurun::core
