#pragma once

#include "base/text.hpp"

namespace gpurun {

/// The words of `text` in lines of up to `width` bytes. A longer word has lines to itself, broken after its commas.
inline std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string& word : split(text)) {
    if (!lines.empty() && lines.back().size() + 1 + word.size() <= width) {
      lines.back().append(" ").append(word);
      continue;
    }
    std::string_view rest = word;
    while (rest.size() > width && contains(rest.substr(0, width), ",")) {
      rest.remove_prefix(lines.emplace_back(rest.substr(0, rest.rfind(',', width - 1) + 1)).size());
    }
    lines.emplace_back(rest);
  }
  return lines;
}

}  // namespace gpurun
