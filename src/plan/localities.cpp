#include "plan/localities.hpp"

#include <map>
#include <numeric>

namespace gpurun::plan {

Localities::Localities(const Machine& machine, const std::vector<Seat>& seats)
    : all{{.cores = machine.usable_cores()}}, of_seat(seats.size(), none) {
  std::vector<int> largest_first(seats.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](int seat) { return seats[seat].near.size(); });

  std::vector<int> innermost(machine.cores.size(), 0);
  for (const int seat : largest_first) {
    if (seats[seat].near.empty()) break;
    // One GPU's cores all lie in one locality. Those of several GPUs may cross a border: the larger part is kept.
    std::map<int, std::vector<int>> parts;
    for (const int core : seats[seat].near) parts[innermost[core]].push_back(core);
    auto& [around, cores] = *std::ranges::max_element(parts, {}, [](const auto& part) { return part.second.size(); });
    if (cores.size() == all[around].cores.size()) {
      of_seat[seat] = around;
      continue;
    }
    of_seat[seat] = static_cast<int>(all.size());
    for (const int core : cores) innermost[core] = of_seat[seat];
    all.push_back({std::move(cores), around});
  }
}

bool Localities::take(std::vector<int>& room, int locality, int amount) const {
  if (locality == none) return false;
  for (int around = locality; around != none; around = all[around].parent) {
    if (room[around] < amount) return false;
  }
  for (int around = locality; around != none; around = all[around].parent) room[around] -= amount;
  return true;
}

}  // namespace gpurun::plan
