#include "probe/hardware/topology.hpp"

#include <fmt/format.h>
#include <hwloc.h>

#include <cerrno>
#include <cstring>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "probe/hardware/topology_text.hpp"

namespace gpurun::probe {
namespace {

bool without_plugins = false;

Topology new_topology() {
  constexpr const char* plugins = "HWLOC_PLUGINS_PATH";
  const bool hide = without_plugins && !variable(plugins);
  if (hide) setenv(plugins, "", 0);
  hwloc_topology_t topology = nullptr;
  const int status = hwloc_topology_init(&topology);
  if (hide) unsetenv(plugins);
  if (status != 0) throw std::bad_alloc();

  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_L1CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);
  return {topology, hwloc_topology_destroy};
}

}  // namespace

void skip_hwloc_plugins() { without_plugins = true; }

Topology load_this_machine() {
  Topology topology = new_topology();
  // Linux tells all that is needed. The others start GPU runtimes, call X servers or visit every CPU.
  for (const char* component : {"opencl", "cuda", "nvml", "rsmi", "levelzero", "gl", "pci", "x86"}) {
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (hwloc_topology_load(topology.get()) != 0) {
    throw Error(fmt::format("hwloc cannot read this machine's layout: {}", std::strerror(errno)),
                "Check that /sys is mounted, and that no HWLOC_* variable names a wrong file.");
  }
  return topology;
}

Topology load_topology_file(const std::filesystem::path& file) {
  const TopologyText text = read_topology_text(file);
  Topology topology = new_topology();
  if (hwloc_topology_set_xmlbuffer(topology.get(), text.xml.c_str(), static_cast<int>(text.xml.size()) + 1) == 0 &&
      hwloc_topology_load(topology.get()) == 0) {
    return topology;
  }
  if (text.major_version > HWLOC_API_VERSION >> 16) {
    throw Error(fmt::format("topology file {} has format {}, which is newer than the installed hwloc {} reads",
                            file.string(), text.major_version, HWLOC_VERSION),
                "Write it again in the older format: lstopo --export-xml-flags v2 FILE.xml");
  }
  throw Error(fmt::format("topology file {} is damaged: hwloc cannot read it", file.string()), topology_file_remedy);
}

}  // namespace gpurun::probe
