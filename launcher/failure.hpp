#pragma once

#include "base/error.hpp"

namespace gpurun {

/// Any exception as one of gpurun's own errors.
inline Error as_error(const std::exception& problem) {
  const auto* known = dynamic_cast<const Error*>(&problem);
  return known != nullptr ? *known : Error(problem.what(), "");
}

}  // namespace gpurun
