#pragma once

#include <chrono>
#include <cstdint>

namespace gpurun {

using Seconds = std::chrono::duration<double>;

/// When to try again.
struct BackoffPolicy {
  /// Retries after the first try; negative for no limit.
  std::int64_t count = 0;
  Seconds delay{};
  Seconds max_delay{};
  double factor = 1;
  /// The share of a delay by which it may be shorter or longer.
  double jitter = 0;

  [[nodiscard]] bool valid() const;
  /// Whether there is a retry with this number, counted from 1.
  [[nodiscard]] bool allows(std::uint64_t retry) const;
  /// The pause before that retry: never above `max_delay`, and always the same for the same seed.
  [[nodiscard]] Seconds delay_before(std::uint64_t retry, std::uint64_t seed) const;
};

/// A seed that differs between the ranks of a job, and between jobs.
std::uint64_t jitter_seed(int rank);

}  // namespace gpurun
