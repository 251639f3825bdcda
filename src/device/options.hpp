#pragma once

#include <cstddef>

namespace gpurun::device {

/// The `buffers.*` settings, as the launcher resolved them into variables.
struct Options {
  enum class Mode { automatic, staged, direct };

  Mode mode = Mode::automatic;
  size_t pool_limit = size_t{256} << 20;
  size_t ipc_cache = size_t{2} << 30;
  bool shared_memory = true;
  bool ipc = true;
  bool kernels = true;
};

const Options& options();

}  // namespace gpurun::device
