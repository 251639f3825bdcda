#pragma once

namespace gpurun::transport {

/// True if this process holds an open UCX context that cannot handle CUDA memory.
bool ucx_lacks_cuda();

}  // namespace gpurun::transport
