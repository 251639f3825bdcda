#include "plan/cores.hpp"

#include <climits>
#include <functional>
#include <queue>
#include <span>
#include <tuple>

namespace gpurun::plan {
namespace {

using Cores = std::span<const int>;
/// A queue whose top is the item with the least of something: {amount, item}.
using LeastFirst = std::priority_queue<std::pair<int, int>, std::vector<std::pair<int, int>>, std::greater<>>;

class Dealer {
 public:
  Dealer(const Machine& machine, const Localities& localities, const Seating& seating)
      : machine_(machine),
        localities_(localities),
        seating_(seating),
        near_ranks_(localities.all.size()),
        far_ranks_(seating.seats.size()),
        load_(machine.cores.size()) {
    for (int seat = 0; seat < std::ssize(seating.seats); ++seat) {
      for (int i = 0; i < seating.seats[seat].ranks; ++i) {
        const bool near = i < seating.seats[seat].near_ranks;
        (near ? near_ranks_[localities.of_seat[seat]] : far_ranks_[seat]).push_back(static_cast<int>(ranks_.size()));
        ranks_.push_back({.seat = seat, .near = near});
      }
    }
  }

  std::vector<SeatedRank> deal(const Settings::Place& settings) && {
    if (ranks_.size() > localities_.all[0].cores.size()) {
      share_cores();
    } else {
      deal_near_cores(settings.cores_per_rank.has_value());
      deal_far_ranks();
    }
    if (settings.bind == Settings::Bind::all && !settings.cores_per_rank) deal_remaining_cores();
    return std::move(ranks_);
  }

 private:
  [[nodiscard]] int shared_levels(int a, int b) const {
    return closeness(machine_.cores[a].path, machine_.cores[b].path);
  }

  [[nodiscard]] std::vector<int> free_cores(int locality) const {
    std::vector<int> cores = localities_.all[locality].cores;
    std::erase_if(cores, [&](int core) { return load_[core] > 0; });
    return cores;
  }

  void give(int rank, Cores cores) {
    for (const int core : cores) ++load_[core];
    std::vector<int>& own = ranks_[rank].cores;
    own.insert(own.end(), cores.begin(), cores.end());
    std::ranges::sort(own);
  }

  /// The run of `count` cores that shares the most levels.
  [[nodiscard]] Cores tightest(Cores cores, std::size_t count) const {
    std::size_t best = 0;
    const auto levels = [&](std::size_t first) { return shared_levels(cores[first], cores[first + count - 1]); };
    for (std::size_t first = 1; first + count <= cores.size(); ++first) {
      if (levels(first) > levels(best)) best = first;
    }
    return cores.subspan(best, count);
  }

  /// Cuts `cores` into a part of at least `width` for each rank, at the borders of packages and caches where it can.
  void divide(Cores cores, std::span<const int> ranks, int width, bool exact) {
    const int size = static_cast<int>(cores.size());
    const int count = static_cast<int>(ranks.size());
    if (count == 1) return give(ranks[0], exact ? tightest(cores, width) : cores);

    // Least is best: the levels that the cut goes through, how uneven the parts get, how far it is from the middle.
    std::tuple<int, int, int> best{INT_MAX, 0, 0};
    int best_cut = 0;
    int best_left = 0;
    for (int cut = width; cut <= size - width; ++cut) {
      const int fewest = std::max(1, count - (size - cut) / width);
      const int most = std::min(count - 1, cut / width);
      if (fewest > most) continue;
      const int left = std::clamp((cut * count + size / 2) / size, fewest, most);
      const std::tuple cost{shared_levels(cores[cut - 1], cores[cut]), std::abs(cut * count - left * size) / count,
                            std::abs(2 * cut - size)};
      if (cost < best) std::tie(best, best_cut, best_left) = std::tuple(cost, cut, left);
    }
    divide(cores.first(best_cut), ranks.first(best_left), width, exact);
    divide(cores.subspan(best_cut), ranks.subspan(best_left), width, exact);
  }

  /// How many cores each locality's own ranks get in all, when ranks grow in step until they run out of room.
  [[nodiscard]] std::vector<int> near_totals(bool exact) const {
    std::vector<int> room;
    for (const auto& locality : localities_.all) room.push_back(static_cast<int>(locality.cores.size()));
    for (const auto& far : far_ranks_) room[0] -= static_cast<int>(far.size()) * seating_.width;

    std::vector<int> totals(room.size());
    std::vector<int> growing;
    for (const SeatedRank& rank : ranks_) {
      if (rank.near) growing.push_back(localities_.of_seat[rank.seat]);
    }
    for (int step = seating_.width; !growing.empty(); step = 1) {
      std::erase_if(growing, [&](int locality) {
        if (!localities_.take(room, locality, step)) return true;
        totals[locality] += step;
        return exact;
      });
    }
    return totals;
  }

  /// Inner localities choose first, since the ranks of outer ones can use whatever is left.
  void deal_near_cores(bool exact) {
    const std::vector<int> totals = near_totals(exact);
    for (int locality = static_cast<int>(totals.size()) - 1; locality >= 0; --locality) {
      const std::vector<int>& ranks = near_ranks_[locality];
      if (ranks.empty()) continue;
      const std::vector<int> pool = free_cores(locality);
      divide(exact ? Cores(pool) : tightest(pool, totals[locality]), ranks,
             totals[locality] / static_cast<int>(ranks.size()), exact);
    }
  }

  [[nodiscard]] std::vector<int> nearest_free_cores(int seat, std::size_t count) const {
    std::vector<int> cores = free_cores(0);
    if (const std::vector<int>& gpus = seating_.seats[seat].gpus; !gpus.empty()) {
      const Path& place = machine_.gpus[gpus[0]].path;
      std::ranges::stable_sort(cores, std::greater{},
                               [&](int core) { return closeness(machine_.cores[core].path, place); });
    }
    cores.resize(count);
    return sorted_ids(std::move(cores));
  }

  void deal_far_ranks() {
    for (int seat = 0; seat < std::ssize(far_ranks_); ++seat) {
      const std::vector<int>& ranks = far_ranks_[seat];
      if (!ranks.empty()) divide(nearest_free_cores(seat, ranks.size() * seating_.width), ranks, seating_.width, true);
    }
  }

  /// Under `all`: whatever is still free goes to the narrowest ranks.
  void deal_remaining_cores() {
    LeastFirst widths;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) widths.emplace(ranks_[rank].cores.size(), rank);
    std::vector<std::size_t> for_rank(ranks_.size());
    std::vector<std::size_t> for_seat(seating_.seats.size());
    for (std::size_t left = free_cores(0).size(); left > 0; --left) {
      const auto [width, rank] = widths.top();
      widths.pop();
      widths.emplace(width + 1, rank);
      ++for_rank[rank];
      ++for_seat[ranks_[rank].seat];
    }
    for (int seat = 0, rank = 0; seat < std::ssize(for_seat); ++seat) {
      const std::vector<int> cores = nearest_free_cores(seat, for_seat[seat]);
      for (Cores rest = cores; rank < std::ssize(ranks_) && ranks_[rank].seat == seat; ++rank) {
        give(rank, rest.first(for_rank[rank]));
        rest = rest.subspan(for_rank[rank]);
      }
    }
  }

  void deal_least_loaded(int locality, const std::vector<int>& ranks) {
    if (ranks.empty()) return;
    LeastFirst loads;
    for (const int core : localities_.all[locality].cores) loads.emplace(load_[core], core);
    for (const int rank : ranks) {
      const auto [load, core] = loads.top();
      loads.pop();
      loads.emplace(load + 1, core);
      give(rank, {&core, 1});
    }
  }

  /// With more ranks than cores, each gets one.
  void share_cores() {
    for (int locality = static_cast<int>(near_ranks_.size()) - 1; locality >= 0; --locality) {
      deal_least_loaded(locality, near_ranks_[locality]);
    }
    for (const auto& ranks : far_ranks_) deal_least_loaded(0, ranks);
  }

  const Machine& machine_;
  const Localities& localities_;
  const Seating& seating_;
  std::vector<SeatedRank> ranks_;
  /// By locality.
  std::vector<std::vector<int>> near_ranks_;
  /// By seat.
  std::vector<std::vector<int>> far_ranks_;
  /// The number of ranks on each core.
  std::vector<int> load_;
};

}  // namespace

std::vector<SeatedRank> deal_cores(const Machine& machine, const Localities& localities, const Seating& seating,
                                   const Settings::Place& settings) {
  return Dealer(machine, localities, seating).deal(settings);
}

}  // namespace gpurun::plan
