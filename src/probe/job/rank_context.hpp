#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "probe/job/processes.hpp"

namespace gpurun::probe {

/// This process's place in a job, as the launcher that started it tells.
struct RankContext {
  /// `openmpi`, `hydra`, `mpirun_rsh`, `pals`, `jsrun`, `flux` or `slurm`.
  std::string_view launcher;
  int rank = 0;
  /// PALS may not say.
  std::optional<int> size;
  int local_rank = 0;
  int local_size = 1;
  /// The name of the variable that gave the local rank.
  std::string_view local_rank_variable;
  /// The same for the job's ranks on this node, and different for any other live job here.
  std::string job_id;
  /// The launcher's process that started this node's ranks, where it can be seen.
  std::optional<Process> daemon;
};

/// Nothing outside a rank; a batch script or a scheduler's interactive shell is not one. Where launchers are nested,
/// the inner one counts: the one named in `launcher`, or else the nearest among `parents`.
/// Throws an Error if that launcher's variables contradict each other.
std::optional<RankContext> detect_rank(const Environment& environment, std::string_view launcher = {},
                                       const std::vector<Process>& parents = ancestors());

/// Removes what an outer launcher said about a rank, so that a new job's ranks cannot inherit it.
void forget_rank(Environment& environment);

}  // namespace gpurun::probe
