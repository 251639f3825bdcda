#include "run/census.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "config/spelling.hpp"
#include "probe/job/processes.hpp"

namespace gpurun {
namespace {

constexpr std::string_view marker = "gpurun-census ";

}  // namespace

std::vector<NodeCount> take_census(const Backend& backend, Job job, Handoff handoff, int nodes) {
  for (auto& host : job.hosts) host.slots = 1;
  job.ranks = nodes;
  job.ranks_per_node = 1;
  handoff.census = true;
  handoff.input.clear();
  const auto words = launcher_command(backend, job, handoff);
  const auto result = capture(words, std::chrono::minutes(5), job.environment);

  std::vector<NodeCount> counts(nodes);
  std::string other_lines;
  for (const auto& line : split(result.output, "\n")) {
    const auto fields = contains(line, marker) ? split(line.substr(line.find(marker))) : std::vector<std::string>{};
    const int rank = fields.size() == 4 ? parse_number<int>(fields[1]).value_or(-1) : -1;
    if (rank >= 0 && rank < nodes) {
      counts[rank] = {fields[3], parse_number<int>(fields[2]).value_or(0)};
    } else {
      other_lines += line + '\n';
    }
  }
  if (std::ranges::any_of(counts, [](const auto& count) { return count.name.empty(); })) {
    throw Error(
        fmt::format("not every node said how many GPUs it has. The launcher said:\n{}", config::trimmed(other_lines)),
        fmt::format("Check that each host can be reached without a password, and has gpurun in the same place."));
  }
  return counts;
}

void answer_census(int rank, int gpus) {
  fmt::print("{}{} {} {}\n", marker, rank, gpus, variable("SLURMD_NODENAME").value_or(probe::host_name()));
}

}  // namespace gpurun
