#include "api/settings.hpp"

#include "base/text.hpp"

namespace gpurun::api {

const config::Resolved& resolved_settings() {
  using namespace std::string_view_literals;
  // Never destroyed: a program may call the library from its own exit handlers.
  static const auto& resolved = *new config::Resolved(
      config::resolve({.command = split(read_file("/proc/self/cmdline"), "\0"sv), .in_rank = true}));
  return resolved;
}

}  // namespace gpurun::api
