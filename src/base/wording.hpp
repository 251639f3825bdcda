#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// `1 core`, `4 cores`
template <class Number>
std::string count_of(Number count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace gpurun
