#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "backends/backend.hpp"
#include "base/text.hpp"

namespace gpurun {
namespace {

/// The other launchers give remote ranks every variable, and mpirun only its own. These shape how a program runs.
bool travels(std::string_view name) {
  static const auto prefixes = split(
      "GPURUN_ LD_ PYTHON MPI4PY_ JULIA_ OMP_ CUDA_ CUFILE_ NCCL_ HIP_ HSA_ ROCR_ ZE_ UCX_ UCC_ FI_ PSM HFI_ IPATH_ "
      "MV2_PSM_ ASAN_");
  return name == "PATH" || std::ranges::any_of(prefixes, [&](const auto& prefix) { return name.starts_with(prefix); });
}

void forward_variables(Job& job, std::vector<std::string>& words) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : job.environment) {
    if (job.show_values && job.forwarded.contains(name)) {
      entries.push_back(fmt::format("{}={}", name, value));
    } else if (job.spans_nodes && travels(name)) {
      entries.push_back(name);
    }
  }
  // mpirun refuses -x beside this list.
  const auto list = job.environment.find("OMPI_MCA_mca_base_env_list");
  const auto delimiter = variable(job.environment, "OMPI_MCA_mca_base_env_list_delimiter").value_or(";");
  for (const auto& entry : entries) {
    if (list != job.environment.end()) {
      list->second.insert(0, entry + delimiter);
    } else {
      words.insert(words.end(), {"-x", entry});
    }
  }
}

std::vector<std::string> arguments(Job& job) {
  std::vector<std::string> words{"-n", std::to_string(job.ranks)};
  if (!job.has_option("--bind-to") && !job.has_option("-bind-to")) words.insert(words.end(), {"--bind-to", "none"});
  // Each node's plan judges whether it has cores enough, by launch.oversubscribe.
  if (!job.has_option("--oversubscribe")) words.emplace_back("--oversubscribe");
  if (job.as_root && !job.has_option("--allow-run-as-root")) words.emplace_back("--allow-run-as-root");
  if (!job.hosts.empty()) {
    words.insert(words.end(), {"--host", host_list(job.hosts)});
  } else if (job.ranks_per_node && job.spans_nodes) {
    words.insert(words.end(), {"-N", std::to_string(*job.ranks_per_node)});
  }
  forward_variables(job, words);
  return words;
}

// mpirun passes SIGUSR1 and SIGUSR2 on, and turns the others into SIGTERM.
void send_signal(const Job& /*job*/, pid_t launcher, int signal) { kill(launcher, signal); }

}  // namespace

const Backend openmpi_backend{
    "openmpi", "Open MPI's mpirun", probe::MpiFamily::openmpi, "mpirun.openmpi mpirun mpiexec", arguments, send_signal,
    SIGTERM};

}  // namespace gpurun
