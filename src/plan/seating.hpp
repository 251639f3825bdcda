#pragma once

#include <optional>
#include <vector>

#include "plan/localities.hpp"

namespace gpurun::plan {

struct Seating {
  std::vector<Seat> seats;
  /// The number of cores that every rank can have.
  int width = 1;
};

/// Gives all `ranks` a seat, so that as many as possible are next to their GPUs, and then so that the narrowest
/// is as wide as possible, unless `width` is given.
Seating seat_ranks(const Machine& machine, const Localities& localities, const std::vector<Seat>& seats, int ranks,
                   std::optional<int> width);

}  // namespace gpurun::plan
