#include "probe/hardware/slurm_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "plan/id_list.hpp"

namespace gpurun::probe {
namespace {

std::string ask_controller(const Environment& environment) {
  const auto scontrol = [&](std::vector<std::string> words) {
    words.insert(words.begin(), "scontrol");
    return capture(words, std::chrono::seconds(60), environment).output;
  };
  const std::string job = variable(environment, "SLURM_JOB_ID").value_or("");
  const std::string node = variable(environment, "SLURMD_NODENAME").value_or("");
  if (job.empty() || node.empty()) return "";
  for (const std::string& line : split(scontrol({"--details", "show", "job", job}), "\n")) {
    const std::vector<std::string> fields = split(line);
    constexpr std::string_view key = "Nodes=";
    if (fields.empty() || !fields[0].starts_with(key)) continue;
    const std::string nodes = fields[0].substr(key.size());
    const auto names = contains(nodes, "[") ? split(scontrol({"show", "hostnames", nodes})) : split(nodes, ",");
    if (std::ranges::count(names, node) > 0) return gpu_indexes_in(line);
  }
  return "";
}

}  // namespace

std::string gpu_indexes_in(std::string_view line) {
  std::vector<int> indexes;
  for (const std::string& resource : split(line.substr(line.rfind('=') + 1), ")")) {
    constexpr std::string_view key = "(IDX:";
    const std::size_t list = resource.find(key);
    if (list == std::string::npos || !resource.substr(resource.rfind(',', list) + 1).starts_with("gpu")) continue;
    for (const int index : plan::parse_ids(resource.substr(list + key.size())).value_or(plan::IdList{})) {
      indexes.push_back(index);
    }
  }
  return fmt::format("{}", fmt::join(indexes, ","));
}

std::optional<std::string> slurm_gpu_list(const Environment& environment, std::optional<std::size_t> visible) {
  auto list = variable(environment, "SLURM_STEP_GPUS");
  // The job's list is about the batch script's node, and steps inherit it on all nodes.
  const bool may_be_elsewhere =
      environment.contains("SLURM_STEP_NUM_TASKS") && variable(environment, "SLURM_JOB_NUM_NODES").value_or("1") != "1";
  if (!list && !may_be_elsewhere) list = variable(environment, "SLURM_JOB_GPUS");
  const auto count = list ? split(*list, ",").size()
                          : parse_number<std::size_t>(variable(environment, "SLURM_GPUS_ON_NODE").value_or(""));
  if (!count || (visible && *count >= *visible)) return std::nullopt;
  if (list) return list;
  if (*count == 0) return "";

  if (std::string answer = ask_controller(environment); !answer.empty()) return answer;
  if (!visible) return std::nullopt;
  throw Error(fmt::format("Slurm gave the job {} of this node's {} GPUs, but does not say which", *count, *visible),
              "Put scontrol in PATH, or start the job with `srun gpurun app`, without --gpu-bind=none.");
}

}  // namespace gpurun::probe
