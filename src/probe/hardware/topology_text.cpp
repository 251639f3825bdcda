#include "probe/hardware/topology_text.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "base/bounded_read.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace gpurun::probe {
namespace {

constexpr std::size_t most_mebibytes = 64;

Error bad_file(const std::filesystem::path& file, std::string_view fault) {
  return {fmt::format("topology file {} {}", file.string(), fault), topology_file_remedy};
}

std::string read_limited(const std::filesystem::path& file) {
  auto text = read_bounded(file, most_mebibytes << 20);
  if (!text) throw bad_file(file, fmt::format("cannot be read: {}", std::strerror(errno)));
  if (text->size() > most_mebibytes << 20) throw bad_file(file, fmt::format("is over {} MiB", most_mebibytes));
  return *std::move(text);
}

std::string without_comments(std::string_view text) {
  std::string kept;
  kept.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t start = text.find("<!--", at);
    kept += text.substr(at, start - at);
    const std::size_t end = text.find("-->", start);
    at = end == std::string_view::npos ? end : end + 3;
  }
  return kept;
}

/// hwloc reads nested objects by recursion.
bool is_nested_too_deep(std::string_view xml) {
  constexpr int most_levels = 256;
  int levels = 0;
  for (std::size_t at = xml.find('<'); at != std::string_view::npos && levels <= most_levels; at = xml.find('<', at)) {
    const bool closes = xml[at + 1] == '/';
    at = xml.find('>', at);
    levels += closes ? -1 : xml[at - 1] == '/' ? 0 : 1;
  }
  return levels > most_levels;
}

}  // namespace

TopologyText read_topology_text(const std::filesystem::path& file) {
  std::string text = read_limited(file);
  // hwloc writes ASCII, so dropping zero bytes turns a copy saved as UTF-16 back.
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) std::erase(text, '\0');
  if (contains(text, "\r")) std::erase(text, '\r');
  if (text.find_first_not_of(" \t\n") == std::string::npos) throw bad_file(file, "is empty");
  if (contains(text, "<!--")) text = without_comments(text);

  constexpr std::string_view closing = "</topology>";
  const std::size_t start = text.find("<topology");
  if (start == std::string::npos) throw bad_file(file, "is not an XML file of hwloc's");
  const std::size_t end = text.rfind(closing);
  if (end == std::string::npos || end < start) throw bad_file(file, "is cut off before its end");
  text.erase(end + closing.size()).erase(0, start);
  if (!contains(text, "type=\"PU\"")) throw bad_file(file, "lists no cores or CPUs");
  if (is_nested_too_deep(text)) throw bad_file(file, "is damaged: it nests deeper than any machine");

  int major_version = 1;
  constexpr std::string_view versioned = "<topology version=\"";
  if (text.starts_with(versioned)) std::from_chars(text.data() + versioned.size(), &text.back(), major_version);
  return {std::move(text), major_version};
}

}  // namespace gpurun::probe
