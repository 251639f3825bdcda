#pragma once

#include <vector>

#include "plan/seats.hpp"

namespace gpurun::plan {

/// The sets of cores that seats are next to, as a tree: any two nest or are disjoint.
struct Localities {
  static constexpr int none = -1;

  struct Locality {
    std::vector<int> cores;
    int parent = none;
  };

  Localities(const Machine& machine, const std::vector<Seat>& seats);

  /// Takes `amount` from the room of `locality` and of all around it, if each has that much.
  bool take(std::vector<int>& room, int locality, int amount) const;

  /// Parents come before their children. The first holds every usable core.
  std::vector<Locality> all;
  /// `none` for a seat without a usable core next to it.
  std::vector<int> of_seat;
};

}  // namespace gpurun::plan
