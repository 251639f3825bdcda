// Copies and kernels.
#include <algorithm>
#include <cstring>
#include <string>

#include "device/reduction.hpp"
#include "fakes/cuda/state.hpp"

using namespace fakes;
using namespace gpurun::device;

namespace {

bool pageable(CUdeviceptr address) { return allocation_at(address) == nullptr; }

void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) { std::memmove(reach(to, bytes), reach(from, bytes), bytes); }

// As on a GPU, a copy that involves pageable memory has used that memory by the time it returns.
CUresult enqueue_copy(CUstream stream, CUdeviceptr to, CUdeviceptr from, std::function<void()> work) {
  if (!pageable(from) && allocation_at(from)->second.fault == PeerFault::failed_copies) return CUDA_ERROR_NOT_SUPPORTED;
  enqueue(stream, std::move(work));
  if (pageable(to) || pageable(from)) synchronise(stream);
  return CUDA_SUCCESS;
}

struct KernelMemory {
  void* operator()(uint64_t address, size_t bytes) const {
    if (pageable(address)) misuse("a kernel touches pageable memory");
    if (bytes <= 16 && address % bytes != 0) misuse("a kernel makes a misaligned access");
    return reach(address, bytes, Engine::kernel);
  }
};

template <class Body>
void for_each_index(int64_t count, Body body) {
  KernelMemory at;
  for (int64_t index = count; index-- > 0;) body(index, at);
}

void run(const PackJob& job) {
  for_each_index(job.units, [&](int64_t index, KernelMemory& at) { pack_one(job, index, at); });
}

void run(const ReduceJob& job) {
  KernelMemory at;
  reduce_each(job, 0, 1, at);
}

void run(const CopyJob& job) {
  for (int copy = job.copies; copy-- > 0;) {
    const int unit = unit_of(job, copy);
    for_each_index(job.bytes[copy] / unit,
                   [&](int64_t index, KernelMemory& at) { copy_one(job, copy, index * unit, at); });
  }
}

void run(const LoneCopyJob& job) {
  for_each_index(job.units, [&](int64_t index, KernelMemory& at) { copy_one(job, index, at); });
}

void run(const BoxJob& job) {
  for (int copy = job.count; copy-- > 0;) {
    for_each_index(job.copies[copy].units,
                   [&](int64_t index, KernelMemory& at) { copy_one(job.copies[copy], index, at); });
  }
}

template <class Value>
struct SumOf : SumJob {};

template <class Value>
void run(const SumOf<Value>& job) {
  KernelMemory at;
  sum_each<Value>(job, 0, 1, at);
}

bool may_run(const Signal& signal) {
  return signal.gate == 0 || enter(*reinterpret_cast<Gate*>(reach(signal.gate, sizeof(Gate))), signal.ticket, [] {});
}

template <class Job>
void host_twin(const void* argument, CUstream stream) {
  const Job& job = *static_cast<const Job*>(argument);
  if constexpr (requires { job.signal; }) {
    enqueue_kernel(stream, [job] {
      if (may_run(job.signal)) run(job);
    });
    if (job.signal.flag != 0) give_signal(stream, job.signal.flag, job.signal.ticket);
  } else {
    enqueue_kernel(stream, [job] { run(job); });
  }
}

template <class Job>
constexpr CUfunc_st twin_for{host_twin<Job>, sizeof(Job)};

void fill_gpu(const void* argument, CUstream stream) {
  const CUdeviceptr flag = *static_cast<const CUdeviceptr*>(argument);
  current_context()->is_full_until = reinterpret_cast<uint32_t*>(reach(flag, sizeof(uint32_t)));
  enqueue_kernel(stream, [context = current_context()] { context->is_full_until = nullptr; });
}

}  // namespace

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return call_in_context(__func__, [&] {
    return enqueue(stream,
                   [=] { std::fill_n(reinterpret_cast<unsigned*>(reach(to, count * sizeof value)), count, value); });
  });
}

// The real call returns once it has read the host's bytes, which may be before they arrive.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return call_in_context(__func__, [&] {
    synchronise(nullptr);
    if (bytes > size_t{64} << 10) return copy(to, reinterpret_cast<CUdeviceptr>(from), bytes);
    enqueue(nullptr, [to, data = std::string(static_cast<const char*>(from), bytes)] {
      std::memcpy(reach(to, data.size()), data.data(), data.size());
    });
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return call_in_context(__func__, [&] {
    synchronise(nullptr);
    copy(reinterpret_cast<CUdeviceptr>(to), from, bytes);
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call_in_context(__func__, [&] {
    if (!fits(to, bytes) || !fits(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue_copy(stream, to, from, [=] { copy(to, from, bytes); });
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* request, CUstream stream) {
  return call_in_context(__func__, [&] {
    const CUDA_MEMCPY2D rows = *request;
    const auto valid = [&](CUdeviceptr start, size_t pitch) {
      return pitch >= rows.WidthInBytes && pitch <= INT32_MAX &&
             fits(start, pitch * (rows.Height - 1) + rows.WidthInBytes);
    };
    const CUdeviceptr to = rows.dstMemoryType == CU_MEMORYTYPE_HOST ? CUdeviceptr(rows.dstHost) : rows.dstDevice;
    const CUdeviceptr from = rows.srcMemoryType == CU_MEMORYTYPE_HOST ? CUdeviceptr(rows.srcHost) : rows.srcDevice;
    if (!valid(to, rows.dstPitch) || !valid(from, rows.srcPitch)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue_copy(stream, to, from, [=] {
      for (size_t row = 0; row < rows.Height; ++row) {
        copy(to + row * rows.dstPitch, from + row * rows.srcPitch, rows.WidthInBytes);
      }
    });
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return call_in_context(__func__, [&] {
    drain(current_context());
    *module = nullptr;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  static auto& twins = *new std::map<std::string, CUfunc_st>{
      {"gpurun_pack", twin_for<PackJob>},
      {"gpurun_reduce", twin_for<ReduceJob>},
      {"gpurun_copy", twin_for<CopyJob>},
      {"gpurun_copy_short", twin_for<CopyJob>},
      {"gpurun_copy_lone", twin_for<LoneCopyJob>},
      {"gpurun_copy_long", twin_for<CopyJob>},
      {"gpurun_copy_boxes", twin_for<BoxJob>},
      {"gpurun_sum_floats", twin_for<SumOf<float>>},
      {"gpurun_sum_doubles", twin_for<SumOf<double>>},
      {"fill_gpu", {fill_gpu, sizeof(CUdeviceptr)}},
  };
  return call_in_context(__func__, [&] {
    if (!twins.contains(name)) return CUDA_ERROR_NOT_FOUND;
    *function = &twins[name];
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void** arguments, void**) {
  return call_in_context(__func__, [&] {
    ++state().launches;
    function->launch(arguments[0], stream);
  });
}

extern "C" size_t fake_cuda_launches() { return state().launches; }
