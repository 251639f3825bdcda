#include "doctor/check.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace gpurun::doctor {

std::string Subject::app() const { return options.command.empty() ? "./app" : shell_line(options.command); }

std::string rough_size(std::uint64_t bytes) {
  if (bytes >= 10ULL << 30 || (bytes > 0 && bytes % (1 << 30) == 0)) return fmt::format("{} GiB", bytes >> 30);
  return bytes >= 1 << 20 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} KiB", bytes >> 10);
}

}  // namespace gpurun::doctor
