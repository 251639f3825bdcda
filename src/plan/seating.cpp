#include "plan/seating.hpp"

#include <map>
#include <string>

namespace gpurun::plan {
namespace {

/// Seats ranks of one width. Limits on nested sets form a matroid, so taking whatever still fits is exact in any
/// order, and the order is free to serve the ties.
class Attempt {
 public:
  Attempt(const Localities& localities, const std::vector<Seat>& seats, const std::vector<int>& card_of_seat, int ranks,
          int width)
      : localities_(localities), card_of_seat_(card_of_seat), card_load_(seats.size()), near_(seats.size()) {
    const int cores = static_cast<int>(localities.all[0].cores.size());
    const int ranks_per_core = (ranks + cores - 1) / cores;
    for (const auto& locality : localities.all) {
      room_.push_back(static_cast<int>(locality.cores.size()) * ranks_per_core / width);
    }
    capacity_ = room_;

    int left_over = ranks;
    for (const Seat& seat : seats) {
      load_.push_back(seat.ranks);
      left_over -= seat.ranks;
    }
    seat_required_ranks();
    seat_left_over_ranks(left_over);
  }

  [[nodiscard]] int near_ranks() const { return capacity_[0] - room_[0]; }

  [[nodiscard]] std::vector<Seat> filled(std::vector<Seat> seats) const {
    for (std::size_t seat = 0; seat < seats.size(); ++seat) {
      seats[seat].ranks = load_[seat];
      seats[seat].near_ranks = near_[seat];
    }
    return seats;
  }

 private:
  void try_near(std::size_t seat) {
    if (localities_.take(room_, localities_.of_seat[seat], 1)) ++near_[seat];
  }

  /// In rounds, so that GPUs which compete for cores fare alike.
  void seat_required_ranks() {
    for (int round = 0, rounds = std::ranges::max(load_); round < rounds; ++round) {
      for (std::size_t seat = 0; seat < load_.size(); ++seat) {
        if (round < load_[seat]) try_near(seat);
      }
    }
  }

  /// The cores for each rank around `seat` if it took one more; 0 if that one would be far.
  [[nodiscard]] double elbow_room(std::size_t seat) const {
    double least = 0;
    for (int around = localities_.of_seat[seat]; around != Localities::none; around = localities_.all[around].parent) {
      if (room_[around] == 0) return 0;
      const double share =
          static_cast<double>(localities_.all[around].cores.size()) / (capacity_[around] - room_[around] + 1);
      least = least == 0 ? share : std::min(least, share);
    }
    return least;
  }

  void seat_left_over_ranks(int count) {
    std::vector<std::size_t> open(load_.size());
    for (std::size_t seat = 0; seat < open.size(); ++seat) open[seat] = seat;
    for (; count > 0; --count) {
      const auto best = std::ranges::max_element(
          open, {}, [&](std::size_t seat) { return std::pair(elbow_room(seat), -card_load_[card_of_seat_[seat]]); });
      try_near(*best);
      ++load_[*best];
      ++card_load_[card_of_seat_[*best]];
      open.erase(best);
    }
  }

  const Localities& localities_;
  const std::vector<int>& card_of_seat_;
  std::vector<int> card_load_;
  std::vector<int> near_;
  std::vector<int> load_;
  /// For each locality, in ranks.
  std::vector<int> capacity_;
  std::vector<int> room_;
};

/// Partitions of one card compete for its link and memory, so ranks spread over cards first.
std::vector<int> cards_of(const Machine& machine, const std::vector<Seat>& seats) {
  std::map<std::string, int> first_seat;
  std::vector<int> cards;
  for (const Seat& seat : seats) {
    const int own = static_cast<int>(cards.size());
    const std::string pci = seat.gpus.empty() ? "" : machine.gpus[seat.gpus[0]].pci;
    cards.push_back(pci.empty() ? own : first_seat.emplace(pci, own).first->second);
  }
  return cards;
}

}  // namespace

Seating seat_ranks(const Machine& machine, const Localities& localities, const std::vector<Seat>& seats, int ranks,
                   std::optional<int> width) {
  const std::vector<int> cards = cards_of(machine, seats);
  const auto attempt = [&](int cores) { return Attempt(localities, seats, cards, ranks, cores); };
  if (!width) {
    const int most_near = attempt(1).near_ranks();
    int fits = 1;
    int too_wide = static_cast<int>(localities.all[0].cores.size()) / ranks + 1;
    while (too_wide - fits > 1) {
      const int middle = (fits + too_wide) / 2;
      (attempt(middle).near_ranks() == most_near ? fits : too_wide) = middle;
    }
    width = fits;
  }
  return {attempt(*width).filled(seats), *width};
}

}  // namespace gpurun::plan
