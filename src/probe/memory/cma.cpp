#include "probe/memory/cma.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"

namespace gpurun::probe {
namespace {

/// Reads from a child, which needs the same rights as reading from a rank that has opted in, as the MPIs' ranks do.
int read_from_a_child() {
  const pid_t reader = getpid();
  const pid_t target = fork();
  if (target < 0) return 0;
  if (target == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == reader) pause();
    _exit(0);
  }
  // A filter may kill the caller, which should leave no core file.
  prctl(PR_SET_DUMPABLE, 0);
  char byte = 0;
  const iovec place{&byte, 1};
  const int error = process_vm_readv(target, &place, 1, &place, 1, 0) == 1 ? 0 : errno;
  kill(target, SIGKILL);
  waitpid(target, nullptr, 0);
  return error;
}

bool in_open_mpi_file(const Environment& environment, std::string_view parameter) {
  const std::string file = read_file(variable(environment, "HOME").value_or("") + "/.openmpi/mca-params.conf");
  return std::ranges::any_of(split(file, "\r\n"), [&](const std::string& line) {
    const auto words = split(line, " \t=");
    return !words.empty() && words.front() == parameter;
  });
}

}  // namespace

int cma_error() {
  // The answer comes through a pipe, since an exit status is lost where SIGCHLD is ignored.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return 0;
  const pid_t reader = fork();
  if (reader == 0) {
    const int error = read_from_a_child();
    _exit(write(ends[1], &error, sizeof error) < 0 ? 1 : 0);
  }
  close(ends[1]);
  int error = 0;
  if (reader > 0) {
    if (TEMP_FAILURE_RETRY(read(ends[0], &error, sizeof error)) != sizeof error) error = EPERM;
    TEMP_FAILURE_RETRY(waitpid(reader, nullptr, 0));
  }
  close(ends[0]);
  return error;
}

Environment cma_off_variables(const Environment& environment) {
  // UCX tries the read by itself before it relies on it.
  Environment variables{{"MPIR_CVAR_CH4_CMA_ENABLE", "0"},
                        {"MV2_SMP_USE_CMA", "0"},
                        {"FI_SHM_DISABLE_CMA", "1"},
                        {"PSM2_KASSIST_MODE", "none"},
                        {"PSM3_KASSIST_MODE", "none"}};
  std::erase_if(variables, [&](const auto& entry) { return environment.contains(entry.first); });

  const std::array parameters{"btl_vader_single_copy_mechanism", "btl_sm_single_copy_mechanism", "smsc"};
  const bool chosen = std::ranges::any_of(parameters, [&](const char* parameter) {
    return environment.contains(fmt::format("OMPI_MCA_{}", parameter)) || in_open_mpi_file(environment, parameter);
  });
  // Open MPI 4 and 5.
  if (!chosen) variables.insert({{"OMPI_MCA_btl_vader_single_copy_mechanism", "none"}, {"OMPI_MCA_smsc", "^cma"}});
  return variables;
}

Environment cma_workaround(const Environment& environment) {
  const int error = cma_error();
  if (error == 0) return {};
  log::explain_once("cma", fmt::format("ranks may not read each other's memory here ({}), so the MPI is told to copy "
                                       "through shared memory",
                                       std::strerror(error)));
  return cma_off_variables(environment);
}

}  // namespace gpurun::probe
