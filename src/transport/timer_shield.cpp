#include "transport/timer_shield.hpp"

#include <sys/time.h>

namespace gpurun::transport {
namespace {

/// An alarm that rings once is a watchdog, which has to get through to an open that hangs.
bool alarm_repeats() {
  itimerval timer{};
  return getitimer(ITIMER_REAL, &timer) == 0 && timerisset(&timer.it_interval);
}

}  // namespace

TimerShield::TimerShield() {
  sigemptyset(&held_);
  sigaddset(&held_, SIGPROF);
  sigaddset(&held_, SIGVTALRM);
  if (alarm_repeats()) sigaddset(&held_, SIGALRM);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&held_, number);

  sigset_t blocked_before;
  pthread_sigmask(SIG_BLOCK, &held_, &blocked_before);
  for (int number = 1; number <= SIGRTMAX; ++number) {
    if (sigismember(&blocked_before, number) == 1) sigdelset(&held_, number);
  }
}

// Not the old mask as a whole: the transport may have changed other signals' bits on purpose.
TimerShield::~TimerShield() { pthread_sigmask(SIG_UNBLOCK, &held_, nullptr); }

}  // namespace gpurun::transport
