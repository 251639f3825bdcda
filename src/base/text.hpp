#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// The runs of `text` between any of the `separators`, without empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t\r\n");

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// `word` as a POSIX shell must be given it; unchanged where that is safe.
std::string shell_quote(std::string_view word);
std::string shell_line(std::span<const std::string> words);

/// The content of a small file of gpurun's or the kernel's own, or nothing if it cannot be read.
std::string read_file(const std::filesystem::path& path);

}  // namespace gpurun
