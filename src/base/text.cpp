#include "base/text.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <sstream>

namespace gpurun {

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

std::string shell_quote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(c) != std::string_view::npos);
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string shell_line(std::span<const std::string> words) {
  std::string line;
  for (const auto& word : words) line.append(line.empty() ? "" : " ").append(shell_quote(word));
  return line;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

}  // namespace gpurun
