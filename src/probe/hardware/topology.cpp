#include "probe/hardware/topology.hpp"

#include <fmt/format.h>
#include <hwloc.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "probe/hardware/topology_text.hpp"

namespace gpurun::probe {
namespace {

bool own_process = false;

/// hwloc trusts its files, and crashes or fails an assertion on many a damaged one. While this object lives, that
/// ends the process with `failure` instead.
class CrashGuard {
 public:
  explicit CrashGuard(const Error& failure) {
    last_words = fmt::format("gpurun: error: {}\ngpurun:   {}\n", failure.what(), failure.remedy());
    for (std::size_t i = 0; i < signals.size(); ++i) previous_[i] = std::signal(signals[i], give_up);
  }
  ~CrashGuard() {
    for (std::size_t i = 0; i < signals.size(); ++i) std::signal(signals[i], previous_[i]);
  }
  CrashGuard(const CrashGuard&) = delete;
  CrashGuard& operator=(const CrashGuard&) = delete;

 private:
  static void give_up(int /*signal*/) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, last_words.data(), last_words.size());
    _exit(static_cast<int>(ExitStatus::own_error));
  }

  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGABRT};
  static inline std::string last_words;
  std::array<void (*)(int), signals.size()> previous_{};
};

Error damaged(const std::filesystem::path& file) {
  return {fmt::format("topology file {} is damaged: hwloc cannot read it", file.string()), topology_file_remedy};
}

Topology new_topology(unsigned long flags = 0) {
  constexpr const char* plugins = "HWLOC_PLUGINS_PATH";
  const bool hide = own_process && !variable(plugins);
  if (hide) setenv(plugins, "", 0);
  hwloc_topology_t topology = nullptr;
  const int status = hwloc_topology_init(&topology);
  if (hide) unsetenv(plugins);
  if (status != 0) throw std::bad_alloc();

  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | flags);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_L1CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);
  return {topology, hwloc_topology_destroy};
}

bool load_xml(const Topology& topology, const std::string& xml) {
  return hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(), static_cast<int>(xml.size()) + 1) == 0 &&
         hwloc_topology_load(topology.get()) == 0;
}

}  // namespace

void assume_own_process() { own_process = true; }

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
  std::optional<CrashGuard> guard;
  if (own_process) guard.emplace(damaged(file));
  Topology topology = new_topology();
  if (load_xml(topology, text.xml)) return topology;
  if (text.major_version > HWLOC_API_VERSION >> 16) {
    throw Error(fmt::format("topology file {} has format {}, which is newer than the installed hwloc {} reads",
                            file.string(), text.major_version, HWLOC_VERSION),
                "Write it again in the older format: lstopo --export-xml-flags v2 FILE.xml");
  }
  throw damaged(file);
}

std::string save_this_machine(const Topology& topology) {
  char* xml = nullptr;
  int length = 0;
  if (hwloc_topology_export_xmlbuffer(topology.get(), &xml, &length, 0) != 0) return "";
  std::string saved = xml;
  hwloc_free_xmlbuffer(topology.get(), xml);
  return saved;
}

Topology restore_this_machine(const std::string& saved) {
  Topology topology = new_topology(HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
  return load_xml(topology, saved) ? topology : nullptr;
}

}  // namespace gpurun::probe
