#include "probe/hardware/kernel_gpus.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <map>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpurun::probe {
namespace {

namespace fs = std::filesystem;

/// The entries of `folder` that are named `prefix` and a number, by that number.
std::map<int, fs::path> numbered(const fs::path& folder, std::string_view prefix) {
  std::map<int, fs::path> entries;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    if (const auto number = parse_number<int>(name.substr(prefix.size()))) entries.emplace(*number, entry.path());
  }
  return entries;
}

/// A container lacks the file, and a device cgroup denies access to it.
bool may_render(const fs::path& root, std::uint64_t minor) {
  return access((root / fmt::format("dev/dri/renderD{}", minor)).c_str(), R_OK | W_OK) == 0;
}

}  // namespace

std::vector<plan::Gpu> amd_gpus(const fs::path& root) {
  std::vector<plan::Gpu> gpus;
  for (const auto& [number, node] : numbered(root / "sys/class/kfd/kfd/topology/nodes", "")) {
    const std::vector<std::string> words = split(read_file(node / "properties"));
    std::map<std::string_view, std::uint64_t> property;
    for (std::size_t i = 0; i + 1 < words.size(); i += 2) {
      property[words[i]] = parse_number<std::uint64_t>(words[i + 1]).value_or(0);
    }
    if (property["simd_count"] == 0 || !may_render(root, property["drm_render_minor"])) continue;
    // The function bits of the location number a card's partitions.
    const std::uint64_t location = property["location_id"];
    gpus.push_back({.vendor = plan::Vendor::amd,
                    .index = static_cast<int>(gpus.size()),
                    .pci = fmt::format("{:04x}:{:02x}:{:02x}.0", property["domain"], (location >> 8) & 0xff,
                                       (location >> 3) & 0x1f),
                    .uuid = property["unique_id"] == 0 ? "" : fmt::format("GPU-{:016x}", property["unique_id"])});
  }
  return gpus;
}

int level_zero_devices(const std::string& pci, const fs::path& root) {
  const fs::path card = root / "sys/bus/pci/devices" / pci;
  const auto render_nodes = numbered(card / "drm", "renderD");
  if (render_nodes.empty() || !may_render(root, render_nodes.begin()->first)) return 0;
  if (variable("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE") return 1;
  // The xe driver lists tiles under the card, and i915 under its DRM node.
  std::size_t tiles = numbered(card, "tile").size();
  for (const auto& [number, node] : numbered(card / "drm", "card")) {
    tiles = std::max(tiles, numbered(node / "gt", "gt").size());
  }
  return std::max(1, static_cast<int>(tiles));
}

}  // namespace gpurun::probe
