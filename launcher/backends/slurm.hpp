#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "probe/job/program.hpp"

namespace gpurun::slurm {

/// The value of `srun --mpi` that connects this program's ranks: empty to leave the user's or the site's choice,
/// and nothing if this Slurm has none that would.
std::optional<std::string> mpi_plugin(const std::filesystem::path& srun, const probe::Program& program,
                                      const Environment& environment);

}  // namespace gpurun::slurm
