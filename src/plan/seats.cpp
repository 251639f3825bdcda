#include "plan/seats.hpp"

#include <numeric>

namespace gpurun::plan {
namespace {

std::vector<int> gpus_by_place(const Machine& machine) {
  std::vector<int> order(machine.gpus.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int gpu) -> const Path& { return machine.gpus[gpu].path; });
  return order;
}

/// Disjoint groups of `size` GPUs: first those on one card or switch, then ever looser ones from the rest.
std::vector<Seat> close_groups(const Machine& machine, int size) {
  std::vector<int> left = gpus_by_place(machine);
  int depth = 0;
  for (const Gpu& gpu : machine.gpus) depth = std::max(depth, static_cast<int>(gpu.path.size()));

  std::vector<Seat> seats;
  for (; depth >= 0; --depth) {
    std::vector<int> rest;
    for (auto first = left.begin(); first != left.end();) {
      if (left.end() - first >= size &&
          closeness(machine.gpus[*first].path, machine.gpus[first[size - 1]].path) >= depth) {
        seats.push_back({.gpus = sorted_ids({first, first + size})});
        first += size;
      } else {
        rest.push_back(*first++);
      }
    }
    left = std::move(rest);
  }
  return seats;
}

/// Where disjoint groups would leave a GPU idle while others are shared, groups go round the GPUs and overlap.
std::vector<Seat> overlapping_groups(const Machine& machine, int ranks, int size) {
  const std::vector<int> order = gpus_by_place(machine);
  const int gpus = static_cast<int>(order.size());
  const int period = gpus / std::gcd(gpus, size);
  std::vector<Seat> seats(std::min(ranks, period));
  for (int seat = 0; seat < std::ssize(seats); ++seat) {
    for (int i = 0; i < size; ++i) seats[seat].gpus.push_back(order[(seat * size + i) % gpus]);
    std::ranges::sort(seats[seat].gpus);
    seats[seat].ranks = ranks / period + (seat < ranks % period ? 1 : 0);
  }
  return seats;
}

}  // namespace

std::vector<Seat> make_seats(const Machine& machine, int ranks, int gpus_per_rank) {
  const std::vector<int> usable = machine.usable_cores();
  const int gpus = static_cast<int>(machine.gpus.size());
  if (gpus == 0) return {{.near = usable, .ranks = ranks}};

  std::vector<Seat> seats;
  if (gpus % gpus_per_rank == 0 || ranks <= gpus / gpus_per_rank) {
    seats = close_groups(machine, gpus_per_rank);
    // A group that straddles two places has more cores next to it, but is a last resort.
    const auto straddles = [&](const Seat& seat) {
      return std::ranges::any_of(seat.gpus,
                                 [&](int gpu) { return machine.gpus[gpu].near != machine.gpus[seat.gpus[0]].near; });
    };
    if (std::ssize(seats) - std::ranges::count_if(seats, straddles) >= ranks) std::erase_if(seats, straddles);
    for (Seat& seat : seats) seat.ranks = ranks / static_cast<int>(seats.size());
  } else {
    seats = overlapping_groups(machine, ranks, gpus_per_rank);
  }
  std::ranges::sort(seats, {}, &Seat::gpus);

  const CoreRange everywhere{0, static_cast<int>(machine.cores.size())};
  for (Seat& seat : seats) {
    for (const int gpu : seat.gpus) {
      const CoreRange near = machine.gpus[gpu].near.value_or(everywhere);
      seat.near.insert(seat.near.end(), std::ranges::lower_bound(usable, near.first),
                       std::ranges::lower_bound(usable, near.end));
    }
    seat.near = sorted_ids(std::move(seat.near));
  }
  return seats;
}

}  // namespace gpurun::plan
