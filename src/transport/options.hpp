#pragma once

#include "base/backoff.hpp"
#include "config/settings.hpp"

namespace gpurun::transport {

struct RetryOptions {
  BackoffPolicy policy;
  Settings::RetryLog log{};
  int rank = 0;
};

/// The `retry.*` settings, for the rank that this process is.
RetryOptions retry_options(const Settings::Retry& settings);

}  // namespace gpurun::transport
