#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "rank/node.hpp"

namespace gpurun::rank {

/// A one-node job's advisory claim on GPUs, which steers the same user's other jobs to the least used ones.
/// It never waits, and ends with this object or this process. Programs that this process starts do not hold it.
class Lease {
 public:
  /// Throws `Error` only if the request cannot be planned.
  Lease(const Node& node, int ranks, const Settings& settings);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  /// The value of `--gpus` for the ranks, in place of the user's. Empty if no other job is in the way.
  [[nodiscard]] const std::optional<std::string>& gpus() const { return gpus_; }

 private:
  struct Claim {
    Descriptor file;
    std::filesystem::path path;
  };

  bool claim(int gpu, const std::filesystem::path& path, off_t byte);

  std::filesystem::path folder_;
  std::map<int, Claim> claims_;
  std::optional<std::string> gpus_;
};

}  // namespace gpurun::rank
