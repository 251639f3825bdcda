#pragma once

#include <cstdint>

#include "base/backoff.hpp"

namespace gpurun {

/// Passes the time between retries. Tests bring their own.
class Sleeper {
 public:
  Sleeper() = default;
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  virtual ~Sleeper() = default;

  /// False if the process was told to stop.
  virtual bool sleep(Seconds duration) = 0;
};

/// Sleeps for the whole time whatever other signals arrive, but not after SIGTERM, SIGINT, SIGHUP or SIGQUIT.
///
/// Any thread may receive those. So from its first sleep until it is destroyed, it stands in front of the handlers
/// that the program has for them, and passes each signal on.
class StoppableSleeper final : public Sleeper {
 public:
  ~StoppableSleeper() override;
  bool sleep(Seconds duration) override;

 private:
  bool watching_ = false;
  std::uint32_t stops_at_start_ = 0;
};

}  // namespace gpurun
