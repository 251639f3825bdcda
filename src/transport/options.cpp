#include "transport/options.hpp"

#include "base/environment.hpp"
#include "base/variables.hpp"

namespace gpurun::transport {

// The launchers' own variables serve programs that link the library and never pass through the gpurun command.
int own_rank() {
  for (const char* name : {variables::rank, "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}) {
    if (const int rank = number_variable<int>(name).value_or(-1); rank >= 0) return rank;
  }
  return 0;
}

RetryOptions retry_options(const Settings::Retry& settings) {
  const BackoffPolicy policy{.count = settings.count,
                             .delay = settings.delay,
                             .max_delay = settings.max_delay,
                             .factor = settings.factor,
                             .jitter = settings.jitter};
  return {.policy = policy, .log = settings.log, .rank = own_rank()};
}

}  // namespace gpurun::transport
