#include "run/direct.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "probe/job/elf.hpp"

namespace gpurun {
namespace {

std::optional<bool> openmpi_has_cuda(const probe::MpiLibrary& mpi, Environment environment) {
  // A build without CUDA crashes on it.
  environment.erase("OMPI_MCA_opal_cuda_support");
  for (const auto& folder : mpi.program_folders()) {
    if (!is_executable(folder / "ompi_info")) continue;
    const auto info = capture({folder / "ompi_info", "--parsable", "--all"}, std::chrono::seconds(60), environment);
    if (contains(info.output, "mpi_built_with_cuda_support:value:true")) return true;
    if (contains(info.output, "mpi_built_with_cuda_support:value:false")) return false;
  }
  return std::nullopt;
}

/// MPICH cannot be asked before MPI_Init, but a build with CUDA has the names of the functions that it calls.
std::optional<bool> mpich_has_cuda(const probe::MpiLibrary& mpi) {
  if (!mpi.path.filename().native().starts_with("libmpich.so")) return std::nullopt;
  const probe::ElfFile library(mpi.path);
  const auto symbols = library.section(".dynstr");
  for (const char* name : {"cudaMalloc", "cuMemAlloc", "libcuda", "mpix_gtl"}) {
    if (contains(symbols, name) || contains(library.section(".rodata"), name)) return std::nullopt;
  }
  return symbols.empty() ? std::nullopt : std::optional(false);
}

}  // namespace

Environment prepare_direct_buffers(const probe::Program& program, const Environment& environment) {
  const auto& mpi = program.mpi;
  // A preloaded library may stand in front of the MPI, and handle what that does not.
  if (!mpi || !mpi->is_certain || mpi->is_static || environment.contains("LD_PRELOAD")) return {};
  const bool is_openmpi = mpi->family == probe::MpiFamily::openmpi;
  const auto has_cuda = is_openmpi ? openmpi_has_cuda(*mpi, environment) : mpich_has_cuda(*mpi);
  if (has_cuda == false) {
    throw Error(fmt::format("--buffers=direct needs a CUDA-aware MPI, but this {} ({}) is not built with CUDA support",
                            name_of(mpi->family), mpi->path.native()),
                "Give --buffers=auto or --buffers=staged, or load a CUDA-aware MPI.");
  }
  if (!has_cuda || environment.contains("OMPI_MCA_opal_cuda_support")) return {};
  return {{"OMPI_MCA_opal_cuda_support", "true"}};
}

}  // namespace gpurun
