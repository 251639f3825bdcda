#include "device/kernel_bodies.hpp"

using namespace gpurun::device;

namespace {

struct Direct {
  __host__ __device__ void* operator()(uint64_t address, size_t) const { return reinterpret_cast<void*>(address); }
};

template <class Body>
__device__ void for_each_index(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  Direct at;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step) body(index, at);
}

}  // namespace

extern "C" __global__ void gpurun_pack(const __grid_constant__ PackJob job) {
  for_each_index(job.units, [&](int64_t index, Direct& at) { pack_one(job, index, at); });
}

extern "C" __global__ void gpurun_reduce(const __grid_constant__ ReduceJob job) {
  for_each_index(job.count, [&](int64_t index, Direct& at) { reduce_one(job, index, at); });
}

extern "C" __global__ void gpurun_exchange(const __grid_constant__ ExchangeJob job) {
  for_each_index(job.units, [&](int64_t index, Direct& at) { exchange_one(job, index, at); });
}
