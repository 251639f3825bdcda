#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

struct Host {
  std::string name;
  /// How many ranks it takes, if that was said.
  std::optional<int> slots;
  /// The number beyond which it takes none, even when the others are full.
  std::optional<int> max_slots;

  bool operator==(const Host&) const = default;
};

/// Reads `--host a,b:2`. A host that is named twice gets two slots.
std::vector<Host> parse_hosts(std::string_view list);

/// Reads a host file in the forms of Open MPI (`a slots=2`), Hydra (`a:2`) or PBS (a line for each rank).
std::vector<Host> read_hostfile(const std::string& path);

/// The hosts that get any of `ranks` ranks, with their numbers as `slots`. Slots are filled in order, and what is left
/// over goes evenly to the hosts that have no number, or failing that to all.
std::vector<Host> share_out(std::vector<Host> hosts, int ranks);

/// Numbers of ranks, `ranks` in all, that load the hosts' `capacities` as evenly as can be.
std::vector<int> in_proportion(std::span<const int> capacities, int ranks);

/// `a:3,b:1`
std::string host_list(std::span<const Host> hosts);

bool is_this_host(std::string_view name);

}  // namespace gpurun
