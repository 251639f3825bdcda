#include "base/sleeper.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>

namespace gpurun {
namespace {

struct StopSignal {
  int number = 0;
  struct sigaction program_action {};
  bool relayed = false;
};

std::array<StopSignal, 4> stop_signals{{{SIGTERM}, {SIGINT}, {SIGHUP}, {SIGQUIT}}};
std::mutex watchers_mutex;
int watchers = 0;
/// A futex, which unlike a condition variable may be woken from a signal handler.
std::atomic<std::uint32_t> stops{0};

void relay(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  ++stops;
  syscall(SYS_futex, &stops, FUTEX_WAKE_PRIVATE, INT_MAX);
  errno = saved_errno;
  const auto& action = std::ranges::find(stop_signals, number, &StopSignal::number)->program_action;
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
}

bool is_handler(const struct sigaction& action) { return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN; }

struct sigaction current_action(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  return action;
}

void start_relaying(StopSignal& signal) {
  struct sigaction action = current_action(signal.number);
  if (signal.relayed || !is_handler(action)) return;
  signal.program_action = action;
  action.sa_sigaction = relay;
  action.sa_flags |= SA_SIGINFO;
  signal.relayed = sigaction(signal.number, &action, nullptr) == 0;
}

void stop_relaying(StopSignal& signal) {
  const struct sigaction action = current_action(signal.number);
  if (action.sa_sigaction == relay) {
    sigaction(signal.number, &signal.program_action, nullptr);
    signal.relayed = false;
  } else if (!is_handler(action)) {
    signal.relayed = false;
  }
  // A handler that was installed meanwhile may call the relay, so standing in front of that one would make a loop.
}

}  // namespace

StoppableSleeper::~StoppableSleeper() {
  if (!watching_) return;
  const std::scoped_lock lock(watchers_mutex);
  if (--watchers == 0) std::ranges::for_each(stop_signals, stop_relaying);
}

bool StoppableSleeper::sleep(Seconds duration) {
  if (!watching_) {
    const std::scoped_lock lock(watchers_mutex);
    watching_ = true;
    stops_at_start_ = stops;
    if (watchers++ == 0) std::ranges::for_each(stop_signals, start_relaying);
  }
  const auto start = std::chrono::steady_clock::now();
  while (stops == stops_at_start_) {
    const Seconds left = duration - (std::chrono::steady_clock::now() - start);
    if (left <= Seconds::zero()) return true;
    // A day at a time, so that no duration overflows the conversion.
    const auto step = std::chrono::ceil<std::chrono::nanoseconds>(std::min<Seconds>(left, std::chrono::days(1)));
    const timespec timeout{.tv_sec = step.count() / std::nano::den, .tv_nsec = step.count() % std::nano::den};
    syscall(SYS_futex, &stops, FUTEX_WAIT_PRIVATE, stops_at_start_, &timeout);
  }
  return false;
}

}  // namespace gpurun
