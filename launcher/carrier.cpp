#include "carrier.hpp"

#include <cerrno>
#include <thread>

namespace gpurun {
namespace {

using namespace std::chrono_literals;

constexpr int burst_length = 10;
constexpr auto burst_spacing = 25ms;
/// Signals of one kind merge while they are pending, so fewer may arrive than were sent.
constexpr int shortest_burst = 3;
constexpr std::chrono::nanoseconds closing_silence = 250ms;

}  // namespace

Carrier::Carrier(const Handoff& handoff) {
  if (handoff.origin.empty()) return;
  if (handoff.launcher == "openmpi") {
    // Not SIGURG, which schedulers send as a warning.
    number_ = SIGPWR;
    single_means_ = SIGINT;
  } else if (handoff.launcher == "hydra") {
    number_ = SIGQUIT;
    single_means_ = SIGUSR2;
  }
}

bool Carrier::send(pid_t launcher, int signal) {
  std::this_thread::sleep_until(read_by_);
  if (number_ == 0 || (signal != single_means_ && signal != SIGHUP)) return false;
  kill(launcher, number_);
  for (int sent = 1; signal == SIGHUP && sent < burst_length; ++sent) {
    std::this_thread::sleep_for(burst_spacing);
    kill(launcher, number_);
  }
  read_by_ = std::chrono::steady_clock::now() + 2 * closing_silence;
  return true;
}

int Carrier::read() const {
  sigset_t carrier;
  sigemptyset(&carrier);
  sigaddset(&carrier, number_);
  const timespec silence{0, closing_silence.count()};
  int count = 1;
  for (int taken = 0; taken >= 0 || errno == EINTR;) {
    taken = sigtimedwait(&carrier, nullptr, &silence);
    count += static_cast<int>(taken == number_);
  }
  return count >= shortest_burst ? SIGHUP : single_means_;
}

void Carrier::hide_from_program(sigset_t& mask) const {
  if (number_ == 0) return;
  std::signal(number_, SIG_IGN);
  // A Fortran runtime installs a handler for it. SIGPWR stays unblocked for the garbage collectors that use it.
  if (number_ == SIGQUIT) sigaddset(&mask, number_);
}

}  // namespace gpurun
