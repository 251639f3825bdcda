#include "base/backoff.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace gpurun {
namespace {

double random_fraction(std::uint64_t seed, std::uint64_t retry) {
  std::seed_seq mixed{seed, seed >> 32, retry, retry >> 32};
  std::mt19937_64 generator(mixed);
  return std::uniform_real_distribution<>()(generator);
}

}  // namespace

bool BackoffPolicy::valid() const {
  const auto at_least = [](double value, double least) { return std::isfinite(value) && value >= least; };
  return at_least(delay.count(), 0) && at_least(max_delay.count(), 0) && at_least(factor, 1) && jitter >= 0 &&
         jitter <= 1;
}

bool BackoffPolicy::allows(std::uint64_t retry) const {
  return count < 0 || retry <= static_cast<std::uint64_t>(count);
}

Seconds BackoffPolicy::delay_before(std::uint64_t retry, std::uint64_t seed) const {
  // The growth may be infinite, which the cap absorbs but a product with zero would not.
  if (delay == Seconds::zero()) return delay;
  const Seconds nominal = std::min(delay * std::pow(factor, static_cast<double>(retry - 1)), max_delay);
  // Drawing below the cap, instead of clamping to it, keeps ranks apart once they have reached it.
  const Seconds shortest = nominal * (1 - jitter);
  const Seconds longest = std::min(nominal * (1 + jitter), max_delay);
  return shortest + (longest - shortest) * random_fraction(seed, retry);
}

std::uint64_t jitter_seed(int rank) {
  return static_cast<std::uint64_t>(rank) << 32 | static_cast<std::uint32_t>(getpid());
}

}  // namespace gpurun
