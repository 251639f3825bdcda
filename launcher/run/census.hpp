#pragma once

#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "handoff.hpp"

/// A job of one short process a node, for when the ranks are to follow the GPUs and only the nodes know theirs.
namespace gpurun {

struct NodeCount {
  /// As the scheduler knows the node, if there is one.
  std::string name;
  int gpus = 0;
};

/// Asks the job's hosts, in their order, or else the `nodes` nodes of the allocation. Throws an Error if one is silent.
std::vector<NodeCount> take_census(const Backend& backend, Job job, Handoff handoff, int nodes);

}  // namespace gpurun
