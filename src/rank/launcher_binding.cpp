#include "rank/launcher_binding.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "plan/id_list.hpp"
#include "probe/job/processes.hpp"

namespace gpurun::rank {
namespace {

std::string cpus_of(pid_t process) {
  const std::vector<std::string> words = split(read_file(fmt::format("/proc/{}/status", process)));
  const auto field = std::ranges::find(words, "Cpus_allowed_list:");
  return words.end() - field > 1 ? field[1] : "";
}

/// The launcher is the nearest ancestor that is no wrapper of this rank: it lacks the rank's variable, or hides it.
std::string launcher_cpus(std::string_view rank_variable, const Environment& environment) {
  const std::string mark =
      fmt::format("{0}{1}={2}{0}", '\0', rank_variable, variable(environment, rank_variable).value_or(""));
  for (const probe::Process& process : probe::ancestors()) {
    if (!contains('\0' + read_file(fmt::format("/proc/{}/environ", process.id)), mark)) return cpus_of(process.id);
  }
  return "";
}

bool has_every_cpu(const std::string& cpus) {
  const auto own = plan::parse_ids(cpus);
  const auto online = plan::parse_ids(read_file("/sys/devices/system/cpu/online"));
  return own && online && !online->empty() && std::ranges::includes(*own, *online);
}

/// Slurm's daemon stands outside the allocation, so only Slurm's own word tells how it bound the tasks.
std::optional<bool> slurm_has_bound(int local_size, const Environment& environment) {
  for (const char* name : {"SLURMD_TRES_BIND", "SLURM_TRES_BIND", "SLURM_GPU_BIND", "SLURM_GPUS_PER_TASK"}) {
    const auto gpu_binding = variable(environment, name);
    if (!gpu_binding) continue;
    if (!contains(*gpu_binding, "none")) return true;
    break;
  }
  if (contains(variable(environment, "SLURM_CPU_BIND_TYPE").value_or(""), "none")) return false;
  const std::vector<std::string> masks = split(variable(environment, "SLURM_CPU_BIND_LIST").value_or(""), ",");
  if (!masks.empty() && local_size > 1) return std::set(masks.begin(), masks.end()).size() > 1;
  return std::nullopt;
}

}  // namespace

bool launcher_has_bound(std::string_view rank_variable, int local_size, const Environment& environment) {
  if (rank_variable.empty()) return false;
  if (rank_variable.starts_with("SLURM_")) {
    if (const auto answer = slurm_has_bound(local_size, environment)) return *answer;
  }
  const std::string own = cpus_of(getpid());
  return !has_every_cpu(own) && own != launcher_cpus(rank_variable, environment);
}

}  // namespace gpurun::rank
