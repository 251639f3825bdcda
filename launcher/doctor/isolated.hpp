#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "base/descriptor.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {

/// A check that runs in a child process, so that a crash or a hang is a finding like any other.
class IsolatedCheck {
 public:
  IsolatedCheck(const std::function<Finding()>& check, std::chrono::seconds time_limit);

  /// Waits for the finding, until the time limit at most.
  Finding finish();

 private:
  std::chrono::seconds time_limit_;
  std::chrono::steady_clock::time_point deadline_;
  Descriptor answer_;
  pid_t child_ = -1;
};

}  // namespace gpurun::doctor
