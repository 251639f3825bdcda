#pragma once

#include <vector>

#include "plan/machine.hpp"

namespace gpurun::plan {

/// The GPUs that one rank would get, and that several ranks may share.
struct Seat {
  std::vector<int> gpus;
  /// The usable cores next to any of them, ascending.
  std::vector<int> near;
  int ranks = 0;
  /// How many of the ranks get their cores from `near`.
  int near_ranks = 0;
};

/// Seats with the ranks that balance requires. Ranks left over may go to any seats, one to each.
/// Without GPUs there is one seat, next to every core.
std::vector<Seat> make_seats(const Machine& machine, int ranks, int gpus_per_rank);

}  // namespace gpurun::plan
