#include <fcntl.h>
#include <fmt/format.h>
#include <sys/statvfs.h>

#include <cstring>

#include "base/descriptor.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {

Finding check_shm(const Subject& /*subject*/) {
  // Open MPI takes up to 16 MiB a rank, and UCX about as much.
  constexpr std::uint64_t for_two_ranks = 32 << 20;
  constexpr std::uint64_t comfortable = 256 << 20;
  const std::string docker = "# In Docker, start the container with: --shm-size=1g";

  std::string name = "/dev/shm/gpurun-doctor-XXXXXX";
  const Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  struct statvfs space {};
  if (file.get() < 0 || unlink(name.c_str()) != 0 || fstatvfs(file.get(), &space) != 0) {
    return {Status::fail,
            {fmt::format("no file can be made in /dev/shm: {}", std::strerror(errno))},
            {"sudo mount -t tmpfs -o mode=1777,nosuid,nodev tmpfs /dev/shm", docker}};
  }
  if (space.f_blocks == 0) return {.details = {"/dev/shm has no limit on its size"}};

  const std::uint64_t free = space.f_bavail * space.f_frsize;
  const std::uint64_t size = space.f_blocks * space.f_frsize;
  Finding finding{.details = {fmt::format("/dev/shm has {} free of {}", rough_size(free), rough_size(size))}};
  if (free >= comfortable) return finding;
  finding.flag(free < for_two_ranks ? Status::fail : Status::warn,
               "a rank takes up to 16 MiB there, and one that finds no room dies of a bus error",
               size < 2 * comfortable ? "sudo mount -o remount,size=50% /dev/shm\n" + docker
                                      : "ls -lhS /dev/shm | head  # killed jobs leave files: remove those of yours");
  return finding;
}

}  // namespace gpurun::doctor
