#include <fmt/format.h>
#include <sys/resource.h>

#include "doctor/check.hpp"

namespace gpurun::doctor {

Finding check_memlock(const Subject& subject) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {.details = {"there is no limit on pinned memory"}};

  std::string remedy = "ulimit -l hard  # in the shell or job script that starts the job";
  const std::uint64_t pool = subject.settings().buffers.pool_limit;
  if (limit.rlim_max == limit.rlim_cur || limit.rlim_max < pool) {
    remedy =
        "echo '* - memlock unlimited' | sudo tee /etc/security/limits.d/memlock.conf  # then log in again\n"
        "# In Docker, start the container with: --ulimit memlock=-1\n"
        "# Under Slurm, set in slurm.conf: PropagateResourceLimitsExcept=MEMLOCK";
  }
  Finding finding{.details = {fmt::format("a process may pin {}", rough_size(limit.rlim_cur))}};
  std::error_code absent;
  const bool has_rdma = !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
  constexpr std::uint64_t least_for_rdma = 64 << 20;
  if (has_rdma && limit.rlim_cur < least_for_rdma) {
    finding.flag(Status::fail, "this node has an RDMA network, whose buffers must be pinned and will not fit", remedy);
  } else if (limit.rlim_cur < pool) {
    finding.flag(Status::warn,
                 fmt::format("that is less than buffers.pool_limit, {}: staging may have to use slower, pageable "
                             "memory, and RDMA networks may fail",
                             rough_size(pool)),
                 remedy);
  }
  return finding;
}

}  // namespace gpurun::doctor
