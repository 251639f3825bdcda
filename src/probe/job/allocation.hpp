#pragma once

#include <optional>
#include <string_view>

#include "base/environment.hpp"

namespace gpurun::probe {

/// Whether this is inside a job of Slurm, Flux, PBS, LSF or Grid Engine.
bool in_allocation(const Environment& environment);

/// The number of tasks that the user asked the scheduler for, inside a Slurm, PBS, LSF or Grid Engine job.
std::optional<int> allocated_tasks(const Environment& environment);

/// The number of nodes in the scheduler's allocation; 1 outside of one.
int allocated_nodes(const Environment& environment);

/// Entry `index` of one of Slurm's lists, in which `2(x3),1` stands for 2,2,2,1.
std::optional<int> slurm_count_at(std::string_view list, int index);

/// How many tasks share a node with task `rank`, by a Flux task map: `[[first node, nodes, tasks each, repeats], ...]`.
std::optional<int> flux_tasks_beside(std::string_view task_map, int rank);

}  // namespace gpurun::probe
