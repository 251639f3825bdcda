#pragma once

#include <random>
#include <string>
#include <vector>

#include "plan/plan.hpp"

/// Made-up machines for the planner's tests. Core n has CPU n.
namespace gpurun::plan::testing {

/// `shape` is the number of packages, of NUMA nodes in each, of caches in each, and of cores in each.
inline Machine regular_machine(const std::vector<int>& shape) {
  Machine machine;
  const int per_cache = shape[3];
  const int per_node = shape[2] * per_cache;
  const int per_package = shape[1] * per_node;
  for (int core = 0; core < shape[0] * per_package; ++core) {
    const auto id = [&](int size) { return static_cast<std::uint32_t>(core / size); };
    machine.cores.push_back({.cpus = {core},
                             .usable = {core},
                             .package = core / per_package,
                             .numa = core / per_node,
                             .cache = id(per_cache),
                             .path = {0, id(per_package), id(per_node), id(per_cache), id(1)}});
  }
  return machine;
}

enum Level { whole_machine = 1, package, numa_node, cache };

/// The place at `level` that holds `core`, and its cores.
inline std::pair<Path, CoreRange> place_of(const Machine& machine, int core, int level) {
  const Path path(machine.cores[core].path.begin(), machine.cores[core].path.begin() + level);
  const auto inside = [&](const Core& other) { return closeness(other.path, path) == level; };
  const int first = static_cast<int>(std::ranges::find_if(machine.cores, inside) - machine.cores.begin());
  return {path, {first, first + static_cast<int>(std::ranges::count_if(machine.cores, inside))}};
}

inline Gpu& add_gpu(Machine& machine, int core, int level) {
  const int index = static_cast<int>(machine.gpus.size());
  auto [path, near] = place_of(machine, core, level);
  path.push_back(1000 + index);
  return machine.gpus.emplace_back(Gpu{.index = index,
                                       .pci = "card" + std::to_string(index),
                                       .entry = std::to_string(index),
                                       .ordinal = index,
                                       .near = near,
                                       .path = path});
}

inline void add_nic(Machine& machine, int core, int level) {
  auto [path, near] = place_of(machine, core, level);
  path.push_back(2000 + machine.nics.size());
  machine.nics.push_back({.name = "nic" + std::to_string(machine.nics.size()), .near = near, .path = path});
}

inline int draw(std::mt19937& random, int least, int most) {
  return least + static_cast<int>(random() % (most - least + 1));
}

/// GPUs hang at any level, some have no known place, and the job has some of the cores.
inline Machine random_machine(std::mt19937& random, int most_usable_cores, int most_gpus) {
  Machine machine = regular_machine(
      {draw(random, 1, 3), draw(random, 1, 2), draw(random, 1, 2), draw(random, 1, 1 + most_usable_cores / 4)});
  const int last_core = static_cast<int>(machine.cores.size()) - 1;
  for (int gpus = draw(random, 1, most_gpus); gpus > 0; --gpus) {
    const int core = draw(random, 0, last_core);
    Gpu& gpu = add_gpu(machine, core, draw(random, whole_machine, cache));
    if (draw(random, 0, 15) == 0) gpu.near.reset();
  }
  const int keep = std::max(draw(random, 1, most_usable_cores), draw(random, 1, most_usable_cores));
  while (std::ssize(machine.usable_cores()) > keep) machine.cores[draw(random, 0, last_core)].usable.clear();
  return machine;
}

inline Settings permissive_settings() {
  Settings settings;
  settings.launch.oversubscribe = Settings::Policy::allow;
  return settings;
}

}  // namespace gpurun::plan::testing
