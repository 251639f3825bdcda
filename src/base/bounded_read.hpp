#pragma once

#include <array>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace gpurun {

/// A file that a user named, which may be endless: reading stops once there are more than `limit` bytes.
/// Nothing if it cannot be read, and then `errno` says why.
inline std::optional<std::string> read_bounded(const std::filesystem::path& path, std::size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 8192> block{};
  while (file && text.size() <= limit) text.append(block.data(), file.read(block.data(), block.size()).gcount());
  if (!file && !file.eof()) return std::nullopt;
  return text;
}

}  // namespace gpurun
