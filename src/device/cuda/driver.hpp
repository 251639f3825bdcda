#pragma once

#include <cuda.h>

#include "device/context.hpp"
#include "device/driver.hpp"

/// The CUDA driver's functions. The data path sees nothing of them outside this folder.
namespace gpurun::device {

// cuda.h maps most of these names to their current versions, for the members and for dlsym alike. Before CUDA 13
// it leaves cuDeviceGetUuid at its first, which gives all MIG instances of a GPU one UUID.
#define GPURUN_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent)               \
  X(cuCtxGetDevice)                \
  X(cuCtxPopCurrent)               \
  X(cuCtxPushCurrent)              \
  X(cuDeviceGet)                   \
  X(cuDeviceGetAttribute)          \
  X(cuDeviceGetCount)              \
  X(cuDeviceGetPCIBusId)           \
  X(cuDeviceGetUuid_v2)            \
  X(cuDevicePrimaryCtxGetState)    \
  X(cuDevicePrimaryCtxRelease)     \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuDriverGetVersion)            \
  X(cuEventCreate)                 \
  X(cuEventQuery)                  \
  X(cuEventRecord)                 \
  X(cuGetErrorName)                \
  X(cuIpcCloseMemHandle)           \
  X(cuIpcGetMemHandle)             \
  X(cuIpcOpenMemHandle)            \
  X(cuLaunchKernel)                \
  X(cuMemAlloc)                    \
  X(cuMemFree)                     \
  X(cuMemHostGetDevicePointer)     \
  X(cuMemHostRegister)             \
  X(cuMemcpy2DAsync)               \
  X(cuMemcpyAsync)                 \
  X(cuModuleGetFunction)           \
  X(cuModuleLoadData)              \
  X(cuPointerGetAttributes)        \
  X(cuStreamCreateWithPriority)    \
  X(cuStreamIsCapturing)           \
  X(cuStreamQuery)                 \
  X(cuStreamSynchronize)           \
  X(cuThreadExchangeStreamCaptureMode)

#define GPURUN_GRAPH_FUNCTIONS(X)   \
  X(cuGraphAddKernelNode)           \
  X(cuGraphCreate)                  \
  X(cuGraphExecKernelNodeSetParams) \
  X(cuGraphInstantiateWithFlags)    \
  X(cuGraphLaunch)

struct Driver {
#define GPURUN_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  GPURUN_DRIVER_FUNCTIONS(GPURUN_MEMBER)
  GPURUN_GRAPH_FUNCTIONS(GPURUN_MEMBER)
#undef GPURUN_MEMBER
  /// False before CUDA 12, which lacks some of the last five.
  bool has_graphs;
  /// Null before CUDA 12.
  CUresult (*cuCtxGetId)(CUcontext, unsigned long long*);
  /// Null before CUDA 11.7.
  CUresult (*write_in_stream)(CUstream, CUdeviceptr, cuuint32_t, unsigned);
};

/// For code that holds a device pointer, which proves that the driver is there.
inline const Driver& driver() { return *loaded_driver(); }

inline CUstream stream_of(const Context& context) { return static_cast<CUstream>(context.stream()); }

inline void check(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS) throw DriverError(call, result);
}

#define GPURUN_CUDA(name, ...) ::gpurun::device::check(#name, ::gpurun::device::driver().name(__VA_ARGS__))

/// In the current context.
inline CUstream make_urgent_stream(unsigned flags) {
  // The driver takes this for its highest priority, at which a copy's blocks go before those of a long kernel.
  constexpr int urgent = -100;
  CUstream stream{};
  GPURUN_CUDA(cuStreamCreateWithPriority, &stream, flags, urgent);
  return stream;
}

}  // namespace gpurun::device
