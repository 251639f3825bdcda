#pragma once

#include <vector>

#include "config/settings.hpp"
#include "plan/seating.hpp"

namespace gpurun::plan {

struct SeatedRank {
  int seat = 0;
  bool near = false;
  /// Positions in `Machine::cores`, ascending.
  std::vector<int> cores;
};

/// Chooses each rank's cores. Ranks come seat by seat.
std::vector<SeatedRank> deal_cores(const Machine& machine, const Localities& localities, const Seating& seating,
                                   const Settings::Place& settings);

}  // namespace gpurun::plan
