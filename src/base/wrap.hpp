#pragma once

#include "base/text.hpp"

namespace gpurun {

/// The words of `text` in lines of up to `width` bytes. A longer word has a line to itself.
inline std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string& word : split(text)) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > width) {
      lines.push_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

}  // namespace gpurun
