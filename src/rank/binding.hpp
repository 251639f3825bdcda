#pragma once

#include <string>

#include "rank/node.hpp"

namespace gpurun::rank {

struct Identity {
  int rank = 0;
  int local_rank = 0;
  int local_size = 1;
  /// If a launcher that gpurun does not drive started this rank, and so may have bound it: the name of the variable
  /// that gave the local rank. Otherwise empty.
  std::string launcher_variable;
};

struct Binding {
  Node node;
  plan::Placement placement;
  /// All that the rank is to get: GPURUN_RANK, GPURUN_DEVICE, the vendor's list and so on.
  Environment variables;
  /// The CPUs are those that another launcher chose.
  bool inherited_cpus = false;
  Settings::Memory memory = Settings::Memory::off;
};

/// Probes and plans, logs each warning once for the node, and changes nothing. Throws `Error`.
Binding place_rank(const Identity& identity, const Selection& selection, const Settings& settings,
                   const Environment& environment, std::optional<Hardware> known = {});

/// Binds all threads of this process to the CPUs, and this thread and its later children to the memory. Sets no
/// variables. What the system refuses is a warning.
void bind_process(const Binding& binding);

}  // namespace gpurun::rank
