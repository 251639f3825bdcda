#include "self.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace gpurun {

std::filesystem::path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::filesystem::path intercept_library() {
  const auto beside = [](const char* folder) {
    return (own_executable().parent_path() / folder / "libgpurun-intercept.so").lexically_normal();
  };
  for (const char* folder : {"../src/preload", GPURUN_LIBDIR_FROM_BINDIR}) {
    if (std::filesystem::exists(beside(folder))) return beside(folder);
  }

  throw Error(fmt::format("{} is missing", beside(GPURUN_LIBDIR_FROM_BINDIR).native()),
              "Build or install all of gpurun, or give --no-preload to bind ranks and nothing more.");
}

}  // namespace gpurun
