#pragma once

#include "backends/backend.hpp"
#include "handoff.hpp"
#include "options.hpp"

namespace gpurun {

/// The hosts that `--host` or `--hostfile` names, if any.
std::vector<Host> named_hosts(const Options& options);

/// Whether the launcher may start ranks on other nodes, by the job's hosts, its extra words or an allocation.
bool may_span_nodes(const Job& job);

/// Sets the number of ranks of a job that may span nodes, and how many each of its hosts gets.
void lay_out(const Backend& backend, const Options& options, const Handoff& handoff, Job& job);

/// The number of ranks that the options or `hosts` (all of them this node) ask for, if they do.
std::optional<int> ranks_on_this_node(const Options& options, const std::vector<Host>& hosts);

}  // namespace gpurun
