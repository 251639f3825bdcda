#pragma once

#include <filesystem>
#include <memory>

struct hwloc_topology;

namespace gpurun::probe {

using Topology = std::shared_ptr<hwloc_topology>;

/// Keeps hwloc from loading its plugins, which gpurun does not need and which take longer to load than all else.
/// It changes the environment for a moment at each load, so only a single-threaded program may ask for it.
void skip_hwloc_plugins();

/// Both keep the CPUs that the job may not use, and the PCI tree. Both throw `Error`.
Topology load_this_machine();
Topology load_topology_file(const std::filesystem::path& file);

}  // namespace gpurun::probe
