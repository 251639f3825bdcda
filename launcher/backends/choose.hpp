#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "backends/backend.hpp"
#include "base/error.hpp"

namespace gpurun {

struct SiteLauncher {
  const Backend* backend = nullptr;
  /// The bare name, if a launcher that the user named is not installed.
  std::filesystem::path path;
  /// Why it was chosen, to follow "because".
  std::string reason;
  /// Set if it cannot start this program as one job.
  std::optional<Error> mismatch;
};

/// The launcher that `setting` names, or for `auto` the scheduler's or the one that belongs to the program's MPI.
/// Throws an Error if there is none.
SiteLauncher choose_launcher(const std::string& setting, const probe::Program& program, const Environment& environment);

}  // namespace gpurun
