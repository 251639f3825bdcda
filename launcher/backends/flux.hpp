#pragma once

#include "backends/backend.hpp"

namespace gpurun::flux {

struct Resources {
  int nodes = 0;
  int gpus = 0;
};

/// What the enclosing Flux instance has; zeros if it does not say.
Resources resources(const Job& job);

}  // namespace gpurun::flux
