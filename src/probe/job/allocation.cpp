#include "probe/job/allocation.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace gpurun::probe {
namespace {

std::optional<int> positive(const Environment& environment, std::string_view name) {
  const auto number = parse_number<int>(variable(environment, name).value_or(""));
  return number > 0 ? number : std::nullopt;
}

/// PBS names a host once for each task.
std::vector<std::string> pbs_hosts(const Environment& environment) {
  return split(read_file(variable(environment, "PBS_NODEFILE").value_or("")));
}

}  // namespace

bool in_allocation(const Environment& environment) {
  return std::ranges::any_of(split("SLURM_JOB_ID FLUX_URI PBS_NODEFILE LSB_JOBID PE_HOSTFILE"),
                             [&](const auto& name) { return environment.contains(name); });
}

std::optional<int> allocated_tasks(const Environment& environment) {
  if (environment.contains("SLURM_JOB_ID")) {
    if (const auto tasks = positive(environment, "SLURM_NTASKS")) return tasks;
    const auto each = positive(environment, "SLURM_NTASKS_PER_NODE");
    return each ? std::optional(*each * allocated_nodes(environment)) : std::nullopt;
  }
  if (const auto hosts = pbs_hosts(environment); !hosts.empty()) return static_cast<int>(hosts.size());
  if (const auto tasks = positive(environment, "LSB_DJOB_NUMPROC")) return tasks;
  return environment.contains("PE_HOSTFILE") ? positive(environment, "NSLOTS") : std::nullopt;
}

int allocated_nodes(const Environment& environment) {
  for (const char* name : {"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}) {
    if (const auto nodes = positive(environment, name)) return *nodes;
  }
  if (const auto hosts = pbs_hosts(environment); !hosts.empty()) {
    return static_cast<int>(std::set(hosts.begin(), hosts.end()).size());
  }
  if (const auto pairs = split(variable(environment, "LSB_MCPU_HOSTS").value_or("")); pairs.size() > 1) {
    return static_cast<int>(pairs.size() / 2);
  }
  return environment.contains("PE_HOSTFILE") ? positive(environment, "NHOSTS").value_or(1) : 1;
}

std::optional<int> slurm_count_at(std::string_view list, int index) {
  for (const auto& run : split(list, ",")) {
    const auto parts = split(run, "(x)");
    if (parts.empty() || parts.size() > 2) return std::nullopt;
    const auto repeats = parts.size() == 2 ? parse_number<int>(parts[1]) : 1;
    if (!repeats || *repeats < 1) return std::nullopt;
    if (index < *repeats) return parse_number<int>(parts[0]);
    index -= *repeats;
  }
  return std::nullopt;
}

std::optional<int> flux_tasks_beside(std::string_view task_map, int rank) {
  struct Block {
    long first_node, nodes, tasks_each, repeats;
  };
  std::vector<Block> blocks;
  const auto words = split(task_map, "[], \n");
  for (size_t at = 0; at + 4 <= words.size(); at += 4) {
    const auto field = [&](size_t offset) -> long { return parse_number<int>(words[at + offset]).value_or(0); };
    blocks.push_back({field(0), field(1), field(2), field(3)});
  }

  std::optional<long> node;
  long rest = rank;
  for (const auto& block : blocks) {
    const long round = block.nodes * block.tasks_each;
    if (round <= 0) return std::nullopt;
    if (rest / round < block.repeats) {
      node = block.first_node + rest % round / block.tasks_each;
      break;
    }
    rest -= round * block.repeats;
  }
  if (!node) return std::nullopt;
  long tasks = 0;
  for (const auto& block : blocks) {
    if (*node >= block.first_node && *node < block.first_node + block.nodes) tasks += block.tasks_each * block.repeats;
  }
  return static_cast<int>(tasks);
}

}  // namespace gpurun::probe
