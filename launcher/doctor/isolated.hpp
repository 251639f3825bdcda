#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "base/descriptor.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {

/// Holds back SIGINT, SIGTERM and SIGHUP for as long as it lives, so that there is time to clean up.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();
};

/// A check that runs in a child process, so that a crash or a hang is a finding like any other.
class IsolatedCheck {
 public:
  IsolatedCheck(const std::function<Finding()>& check, std::chrono::seconds time_limit);

  /// Waits for the finding, until the time limit at most, or until a signal to stop is pending.
  Finding finish();

 private:
  std::chrono::seconds time_limit_;
  std::chrono::steady_clock::time_point deadline_;
  Descriptor answer_;
  pid_t child_ = -1;
};

}  // namespace gpurun::doctor
