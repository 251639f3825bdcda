#pragma once

#include <cstdint>

#include "transport/failures.hpp"
#include "transport/options.hpp"

namespace gpurun::transport {

struct FailedAttempt {
  const char* call;
  int code;
  PassingFailure failure;
  /// Counted from 1.
  std::uint64_t number;
};

/// Whether a retry is worth a line. Low ranks tell the whole story, and higher ones speak the later the higher they
/// are, so the first ten retries make few lines at any job size, and no long wait is silent.
bool worth_logging(int rank, std::uint64_t retry);

void announce_retry(const RetryOptions& options, const FailedAttempt& attempt, Seconds delay);
void announce_giving_up(const RetryOptions& options, const FailedAttempt& attempt);

}  // namespace gpurun::transport
