#include "transport/retrier.hpp"

#include <cerrno>

#include "config/table.hpp"
#include "transport/messages.hpp"
#include "transport/timer_shield.hpp"

namespace gpurun::transport {
namespace {

/// What a thread's outermost open shares with those nested in it.
struct Nest {
  int depth = 0;
  std::uint64_t retries = 0;
  std::uint64_t failed_opens = 0;
};
thread_local Nest nest;

class NestLevel {
 public:
  NestLevel() { ++nest.depth; }
  NestLevel(const NestLevel&) = delete;
  NestLevel& operator=(const NestLevel&) = delete;
  ~NestLevel() {
    if (--nest.depth == 0) nest = {};
  }
};

}  // namespace

int Retrier::open(const Call& call, const Attempt& attempt, Sleeper& sleeper) {
  const NestLevel level;
  while (true) {
    const std::uint64_t failed_before = nest.failed_opens;
    const int code = attempt();
    if (code == 0) return 0;

    const bool settled = gave_up_ || nest.failed_opens != failed_before;
    if (const auto failure = settled ? std::nullopt : passing_failure(call, code)) {
      const FailedAttempt failed{.call = call.name, .code = code, .failure = *failure, .number = ++nest.retries};
      if (options_.policy.allows(failed.number)) {
        const Seconds delay = options_.policy.delay_before(failed.number, jitter_seed(options_.rank));
        announce_retry(options_, failed, delay);
        if (sleeper.sleep(delay)) continue;
        gave_up_ = true;
      } else if (!gave_up_.exchange(true)) {
        announce_giving_up(options_, failed);
      }
    }
    ++nest.failed_opens;
    return code;
  }
}

bool inside_open() { return nest.depth > 0; }

int open_with_retry(const Call& call, const Attempt& attempt) noexcept {
  static Retrier retrier(retry_options(config::settings_from_variables().retry));
  int transport_errno = errno;
  const auto shielded = [&] {
    const TimerShield shield;
    const int code = attempt();
    transport_errno = errno;
    return code;
  };
  StoppableSleeper sleeper;
  const int code = retrier.open(call, shielded, sleeper);
  errno = transport_errno;
  return code;
}

}  // namespace gpurun::transport
