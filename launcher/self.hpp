#pragma once

#include <filesystem>

namespace gpurun {

std::filesystem::path own_executable();

/// The library to preload, found from the executable's place. Throws an Error if it is not there.
std::filesystem::path intercept_library();

}  // namespace gpurun
