#pragma once

#include <csignal>

namespace gpurun::transport {

/// Holds back profilers' timer signals from this thread while it lives. A driver abandons an open that a signal
/// interrupts, so under a fast timer no retry would ever get through.
class TimerShield {
 public:
  TimerShield();
  TimerShield(const TimerShield&) = delete;
  TimerShield& operator=(const TimerShield&) = delete;
  ~TimerShield();

 private:
  sigset_t held_{};
};

}  // namespace gpurun::transport
