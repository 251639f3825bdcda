#include <csignal>

#include "backends/backend.hpp"

namespace gpurun {
namespace {

std::vector<std::string> arguments(Job& job) {
  std::vector<std::string> words;
  if (!job.has_option("-bind-to") && !job.has_option("--bind-to")) words = {"-bind-to", "none"};
  if (!job.hosts.empty()) {
    words.insert(words.end(), {"-hosts", host_list(job.hosts)});
  } else if (job.ranks_per_node && job.spans_nodes) {
    words.insert(words.end(), {"-ppn", std::to_string(*job.ranks_per_node)});
  }
  // Hydra forwards every variable by itself.
  if (job.show_values) {
    for (const auto& [name, value] : job.forwarded) words.insert(words.end(), {"-genv", name, value});
  }
  words.insert(words.end(), {"-n", std::to_string(job.ranks)});
  return words;
}

// mpiexec dies of SIGHUP and SIGUSR2. They come here only if no `Carrier` can take them.
void send_signal(const Job& /*job*/, pid_t launcher, int signal) {
  if (signal != SIGUSR2) kill(launcher, signal == SIGHUP ? SIGTERM : signal);
}

}  // namespace

// Its proxies kill their ranks when they lose it, while a rank may ignore a signal that is passed on.
const Backend hydra_backend{
    "hydra",     "Hydra", probe::MpiFamily::mpich, "mpiexec.hydra mpiexec.mpich mpiexec mpirun", arguments,
    send_signal, SIGKILL};

}  // namespace gpurun
