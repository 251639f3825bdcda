#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "config/settings.hpp"
#include "plan/plan.hpp"

struct hwloc_topology;

namespace gpurun::rank {

/// The values of `--topology`, `--cpus` and `--gpus`, as typed.
struct Selection {
  std::optional<std::string> topology;
  std::optional<std::string> cpus;
  std::optional<std::string> gpus;
};

/// The part of this node that the job may use.
struct Node {
  plan::Machine machine;
  std::vector<plan::Warning> warnings;
  /// Null under `--topology`, where nothing can be bound.
  std::shared_ptr<hwloc_topology> live;
};

/// Looks at the hardware, this process's CPU affinity and the inherited GPU list. Throws `Error`.
Node probe_node(const Selection& selection, const Settings& settings, const Environment& environment);

/// One rank for each `place.gpus_per_rank` GPUs, and at least one.
int default_ranks(const Node& node, const Settings& settings);

}  // namespace gpurun::rank
