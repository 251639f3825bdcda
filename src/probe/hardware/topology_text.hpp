#pragma once

#include <filesystem>
#include <string>

namespace gpurun::probe {

inline constexpr const char* topology_file_remedy = "Write one on the machine in question: lstopo --whole-io FILE.xml";

struct TopologyText {
  /// The root element alone, in the plain form that hwloc's built-in parser needs.
  std::string xml;
  int major_version = 1;
};

/// Throws `Error` for a file that is missing, empty, huge, cut off or not hwloc's.
TopologyText read_topology_text(const std::filesystem::path& file);

}  // namespace gpurun::probe
