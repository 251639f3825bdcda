#include "device/options.hpp"

#include "base/environment.hpp"

namespace gpurun::device {

const Options& options() {
  static const Options resolved = [] {
    Options read;
    const auto mode = variable("GPURUN_BUFFERS_MODE");
    if (mode == "staged") read.mode = Options::Mode::staged;
    if (mode == "direct") read.mode = Options::Mode::direct;
    read.pool_limit = number_variable<size_t>("GPURUN_BUFFERS_POOL_LIMIT").value_or(read.pool_limit);
    read.ipc_cache = number_variable<size_t>("GPURUN_BUFFERS_IPC_CACHE").value_or(read.ipc_cache);
    read.shared_memory = variable("GPURUN_BUFFERS_SHARED_MEMORY") != "false";
    read.ipc = variable("GPURUN_BUFFERS_IPC") != "false";
    read.kernels = variable("GPURUN_BUFFERS_KERNELS") != "false";
    return read;
  }();
  return resolved;
}

}  // namespace gpurun::device
