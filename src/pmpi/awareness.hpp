#pragma once

#include <functional>
#include <optional>

namespace gpurun::pmpi {

/// Finds a symbol of the MPI that the process has loaded, or gives null.
using FindSymbol = std::function<void*(const char* name)>;

/// What an MPI says about its own CUDA support. An answer is missing where it has no way to say.
struct Awareness {
  std::optional<bool> built;
  std::optional<bool> on;
};

/// The one question that is safe before MPI_Init.
std::optional<bool> built_with_cuda(const FindSymbol& find);
/// Call it after MPI_Init.
Awareness ask_about_cuda(const FindSymbol& find);
/// Before MPI_Init, turns on support that is built, unless the user has set the MPI's own switch.
void turn_on_cuda(const FindSymbol& find);

}  // namespace gpurun::pmpi
