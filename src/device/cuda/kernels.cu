#include "device/reduction.hpp"

using namespace gpurun::device;

namespace {

struct Direct {
  __host__ __device__ void* operator()(uint64_t address, size_t) const { return reinterpret_cast<void*>(address); }
};

template <class Body>
__device__ void for_each_index(int64_t count, int64_t block, int64_t blocks, Body body) {
  Direct at;
  for (int64_t index = block * blockDim.x + threadIdx.x; index < count; index += blocks * blockDim.x) body(index, at);
}

// The kernels on a context's stream run one after another, so they can share it.
__device__ unsigned blocks_done;

__device__ void give(const Signal& signal) {
  if (signal.flag == 0) return;
  __syncthreads();
  if (threadIdx.x != 0) return;
  const unsigned others = gridDim.x * gridDim.y - 1;
  if (others != 0) {
    __threadfence();
    unsigned* done = signal.gate != 0 ? &reinterpret_cast<Gate*>(signal.gate)->blocks_done : &blocks_done;
    if (atomicInc(done, others) != others) return;
  }
  // A kernel with a gate touches only its own GPU's memory, which everybody reads through that GPU's cache.
  signal.gate != 0 ? __threadfence() : __threadfence_system();
  *reinterpret_cast<volatile uint32_t*>(signal.flag) = signal.ticket;
}

__device__ bool may_run(const Signal& signal) {
  if (signal.gate == 0) return true;
  const auto fence = [] { __threadfence(); };
  return __syncthreads_and(threadIdx.x != 0 || enter(*reinterpret_cast<Gate*>(signal.gate), signal.ticket, fence)) != 0;
}

__device__ int64_t own_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ int64_t all_threads() { return int64_t{gridDim.x} * blockDim.x; }

template <class Value>
__device__ void sum(const SumJob& job) {
  Direct at;
  if (may_run(job.signal)) sum_each<Value>(job, own_thread(), all_threads(), at);
  give(job.signal);
}

}  // namespace

extern "C" __global__ void gpurun_pack(const __grid_constant__ PackJob job) {
  for_each_index(job.units, blockIdx.x, gridDim.x, [&](int64_t index, Direct& at) { pack_one(job, index, at); });
}

extern "C" __global__ void gpurun_reduce(const __grid_constant__ ReduceJob job) {
  Direct at;
  if (may_run(job.signal)) reduce_each(job, own_thread(), all_threads(), at);
  give(job.signal);
}

extern "C" __global__ void gpurun_sum_floats(const __grid_constant__ SumJob job) { sum<float>(job); }
extern "C" __global__ void gpurun_sum_doubles(const __grid_constant__ SumJob job) { sum<double>(job); }

extern "C" __global__ void gpurun_copy(const __grid_constant__ CopyJob job) {
  const int copy = job.side_by_side ? blockIdx.x : blockIdx.y;
  const int shift = __ffs(unit_of(job, copy)) - 1;
  for_each_index(may_run(job.signal) ? job.bytes[copy] >> shift : 0, job.side_by_side ? blockIdx.y : blockIdx.x,
                 job.side_by_side ? gridDim.y : gridDim.x,
                 [&](int64_t index, Direct& at) { copy_one(job, copy, index << shift, at); });
  give(job.signal);
}

// For copies that one block makes in one step, which then need not count itself done.
extern "C" __global__ void gpurun_copy_short(const __grid_constant__ CopyJob job) {
  const unsigned threads_a_copy = blockDim.x / job.copies;
  const int copy = threadIdx.x / threads_a_copy;
  if (may_run(job.signal) && copy < job.copies) {
    const int64_t offset = threadIdx.x % threads_a_copy * unit_of(job, copy);
    Direct at;
    if (offset < job.bytes[copy]) copy_one(job, copy, offset, at);
  }
  give(job.signal);
}

extern "C" __global__ void gpurun_copy_lone(const __grid_constant__ LoneCopyJob job) {
  for_each_index(may_run(job.signal) ? job.units : 0, blockIdx.x, gridDim.x,
                 [&](int64_t index, Direct& at) { copy_one(job, index, at); });
  give(job.signal);
}

extern "C" __global__ void gpurun_copy_boxes(const __grid_constant__ BoxJob job) {
  const BoxJob::Copy& copy = job.copies[blockIdx.y];
  for_each_index(copy.units, blockIdx.x, gridDim.x, [&](int64_t index, Direct& at) { copy_one(copy, index, at); });
  give(job.signal);
}

// For long copies in units of 16 bytes, with a thread for each. Any further step would keep memory waiting.
extern "C" __global__ void gpurun_copy_long(const __grid_constant__ CopyJob job) {
  using Unit = Vector<uint64_t, 2>;
  const int copy = job.side_by_side ? blockIdx.x : blockIdx.y;
  const unsigned block = job.side_by_side ? blockIdx.z * gridDim.y + blockIdx.y : blockIdx.x;
  const int64_t offset = (int64_t{block} * blockDim.x + threadIdx.x) * sizeof(Unit);
  Direct at;
  if (offset < job.bytes[copy]) move_as<Unit>(job.destinations[copy] + offset, job.sources[copy] + offset, at);
}
