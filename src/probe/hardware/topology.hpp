#pragma once

#include <filesystem>
#include <memory>
#include <string>

struct hwloc_topology;

namespace gpurun::probe {

using Topology = std::shared_ptr<hwloc_topology>;

/// For the command, never for a library: lets each load change the environment and the signal handlers for a moment.
/// That skips hwloc's plugins, which take longer to load than all else, and turns its crashes into messages.
void assume_own_process();

/// Both keep the CPUs that the job may not use, and the PCI tree. Both throw `Error`.
Topology load_this_machine();
Topology load_topology_file(const std::filesystem::path& file);

/// For another process on this machine, which loads it in a fiftieth of the time that reading the hardware takes.
std::string save_this_machine(const Topology& topology);
/// Null if it cannot be read.
Topology restore_this_machine(const std::string& saved);

}  // namespace gpurun::probe
