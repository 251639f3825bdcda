#pragma once

#include <gpurun/gpurun.h>

#include <functional>
#include <string>

#include "base/sleeper.hpp"

namespace gpurun::api {

struct Outcome {
  gpurun_attempt next;
  /// What went wrong, for the error's text.
  std::string cause{};
};

/// Returns once an attempt is done, and throws a `StatusError` otherwise. A null policy stands for the settings.
void retry(const gpurun_retry_policy* policy, const std::function<Outcome(Sleeper&)>& attempt);

}  // namespace gpurun::api
