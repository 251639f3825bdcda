#pragma once

#include "base/backoff.hpp"
#include "config/settings.hpp"

namespace gpurun::transport {

struct RetryOptions {
  BackoffPolicy policy;
  Settings::RetryLog log{};
  int rank = 0;
};

/// This process's rank in its job, or 0.
int own_rank();

/// The `retry.*` settings, for the rank that this process is.
RetryOptions retry_options(const Settings::Retry& settings);

}  // namespace gpurun::transport
