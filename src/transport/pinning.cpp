#include "transport/pinning.hpp"

#include <algorithm>
#include <vector>

namespace gpurun::transport {

Environment no_pinning_variables(const Environment& inherited) {
  struct Switch {
    const char* name;
    const char* off;
    /// Other variables by which a user asks for this library's pinning.
    std::vector<const char*> requests;
  };
  const std::vector<Switch> switches{
      {"IPATH_NO_CPUAFFINITY", "1", {"IPATH_FORCE_CPUAFFINITY"}},
      {"HFI_NO_CPUAFFINITY", "1", {"HFI_FORCE_CPUAFFINITY"}},
      {"PSM3_NO_CPUAFFINITY", "1", {"PSM3_FORCE_CPUAFFINITY"}},
      {"MV2_ENABLE_AFFINITY", "0", {"MV2_CPU_MAPPING", "MV2_CPU_BINDING_POLICY", "MV2_CPU_BINDING_LEVEL"}},
      {"MVP_ENABLE_AFFINITY", "0", {"MVP_CPU_MAPPING", "MVP_CPU_BINDING_POLICY", "MVP_CPU_BINDING_LEVEL"}},
      {"I_MPI_PIN", "0", {"I_MPI_PIN_DOMAIN", "I_MPI_PIN_PROCESSOR_LIST", "I_MPI_PIN_CELL", "I_MPI_PIN_ORDER"}},
  };
  const auto is_set = [&](const char* name) { return inherited.contains(name); };
  Environment variables;
  for (const Switch& each : switches) {
    if (!is_set(each.name) && std::ranges::none_of(each.requests, is_set)) variables.emplace(each.name, each.off);
  }
  return variables;
}

}  // namespace gpurun::transport
