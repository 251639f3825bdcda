#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>

#include "handoff.hpp"

namespace gpurun {

/// Open MPI's launcher turns SIGINT and SIGHUP into SIGTERM, and Hydra dies of SIGUSR2 and SIGHUP. Across nodes, gpurun
/// sends them a signal that they do pass on, and each rank's shepherd turns it back. Hydra has only one to spare, so
/// a burst of it stands for SIGHUP, and a single one for the other signal.
class Carrier {
 public:
  explicit Carrier(const Handoff& handoff);

  /// 0 if the job needs none.
  [[nodiscard]] int number() const { return number_; }

  /// Returns false if `signal` is to travel as itself. Either way, an earlier signal has been read by then.
  bool send(pid_t launcher, int signal);

  /// The signal that is meant. Call it on taking the carrier, which must be blocked.
  [[nodiscard]] int read() const;

  /// Launchers signal whole groups, so the program gets the carrier too. `mask` is the one that it will start with.
  void hide_from_program(sigset_t& mask) const;

 private:
  int number_ = 0;
  int single_means_ = 0;
  std::chrono::steady_clock::time_point read_by_;
};

}  // namespace gpurun
