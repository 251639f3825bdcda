#pragma once

#include <atomic>
#include <functional>

#include "base/sleeper.hpp"
#include "transport/failures.hpp"
#include "transport/options.hpp"

namespace gpurun::transport {

/// Makes the call once and returns its code, which is 0 for success in every transport.
using Attempt = std::function<int()>;

/// Repeats opens whose failure can pass. Waits never multiply:
/// - an open and the opens nested in it share one count of retries, and a failure is retried where it arose;
/// - once the retries were used up in vain, or the process was told to stop, no later open waits.
class Retrier {
 public:
  explicit Retrier(const RetryOptions& options) : options_(options) {}

  /// The code of the last attempt.
  int open(const Call& call, const Attempt& attempt, Sleeper& sleeper);

 private:
  RetryOptions options_;
  std::atomic<bool> gave_up_ = false;
};

/// Whether this thread is inside an intercepted open.
bool inside_open();

/// `Retrier::open` for the interceptors: with this process's settings, on the real clock.
int open_with_retry(const Call& call, const Attempt& attempt) noexcept;

}  // namespace gpurun::transport
