#include "api/retry.hpp"

#include <fmt/format.h>

#include "api/settings.hpp"
#include "api/status.hpp"
#include "transport/options.hpp"

namespace gpurun::api {
namespace {

gpurun_retry_policy configured_policy() {
  const Settings::Retry& retry = resolved_settings().settings.retry;
  return {retry.count, retry.delay.count(), retry.max_delay.count(), retry.factor, retry.jitter};
}

}  // namespace

void retry(const gpurun_retry_policy* policy, const std::function<Outcome(Sleeper&)>& attempt) {
  const auto [count, delay, max_delay, factor, jitter] = policy != nullptr ? *policy : configured_policy();
  const BackoffPolicy backoff{count, Seconds(delay), Seconds(max_delay), factor, jitter};
  require(backoff.valid(), "a retry policy needs delays of 0 or more, a factor of 1 or more and a jitter from 0 to 1");
  StoppableSleeper sleeper;
  for (std::uint64_t tries = 1;; ++tries) {
    const auto [next, cause] = attempt(sleeper);
    if (next == GPURUN_DONE) return;
    if (next != GPURUN_TRY_AGAIN) throw StatusError(GPURUN_ERROR_FAILED, cause);
    if (!backoff.allows(tries)) {
      throw StatusError(GPURUN_ERROR_GAVE_UP,
                        fmt::format("{} in try {} of {}. To wait longer, raise the retry count.", cause, tries, tries));
    }
    if (!sleeper.sleep(backoff.delay_before(tries, jitter_seed(transport::own_rank())))) {
      throw StatusError(GPURUN_ERROR_STOPPED, cause + ", and a signal to stop ended the retries");
    }
  }
}

}  // namespace gpurun::api

using namespace gpurun::api;

gpurun_status gpurun_get_retry_policy(gpurun_retry_policy* policy) {
  return with_status([&] {
    require(policy != nullptr, "gpurun_get_retry_policy needs a place for its result");
    *policy = configured_policy();
  });
}

gpurun_status gpurun_retry(const gpurun_retry_policy* policy, gpurun_attempt (*operation)(void*), void* data) {
  return with_status([&] {
    require(operation != nullptr, "gpurun_retry needs an operation");
    retry(policy, [&](gpurun::Sleeper&) { return Outcome{operation(data), "the operation failed"}; });
  });
}
