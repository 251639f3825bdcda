#pragma once

#include <string>

#include "base/error.hpp"

/// The cause and the remedy of the Error that `action` throws, or "accepted".
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const gpurun::Error& failure) {
    return std::string(failure.what()) + " | " + failure.remedy();
  }
  return "accepted";
}
