#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

/// A stand-in for libcuda.so.1. Its device memory faults when the CPU touches it, and its asynchronous work
/// happens only when it is waited for, so a missed staging or a missed wait fails as it does on a GPU.
///
///   FAKE_GPUS       the number of GPUs, which CUDA_VISIBLE_DEVICES then filters
///   FAKE_CUDA_MPS   if set, the process is an MPS client
///   FAKE_CUDA_FAIL  names of calls that fail, such as cuIpcOpenMemHandle or cuMemHostRegister

struct CUstream_st {
  CUcontext context;
  bool follows_default_stream;
  std::deque<std::function<void()>> queued;
};

struct CUctx_st {
  int ordinal;
  unsigned long long id;
  int references;
  CUstream_st default_stream;
  std::vector<CUstream> streams;
};

namespace fakes {

struct Allocation {
  enum class Kind { plain, pooled, mapped, managed, imported, pinned };

  Kind kind;
  size_t bytes;
  /// Where the stand-in itself reaches the bytes.
  char* backing;
  int file;
  CUcontext context;
  int ordinal;
  unsigned long long id;
};

struct State {
  std::recursive_mutex mutex;
  bool started = false;
  /// The machine's index of each visible GPU.
  std::vector<int> gpus;
  std::map<int, CUctx_st> primary_contexts;
  std::map<CUdeviceptr, Allocation> allocations;
  unsigned long long next_id = 1;
  size_t pinned_bytes = 0;
  size_t most_pinned_bytes = 0;
};

State& state();
CUcontext current_context();
bool told_to_fail(const char* call);
[[noreturn]] void misuse(const char* what);

/// The allocation that holds `address`, or null.
std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address);
/// Where the CPU reaches `bytes` at `address`. Ends the process if they overrun their allocation.
char* reach(CUdeviceptr address, size_t bytes);
void free_allocations_of(CUcontext context);

CUresult enqueue(CUstream stream, std::function<void()> work);
void drain(CUcontext context);

/// Runs the body of a driver call.
template <class Body>
CUresult call(const char* name, Body body) {
  if (!state().started) return CUDA_ERROR_NOT_INITIALIZED;
  if (told_to_fail(name)) return CUDA_ERROR_NOT_SUPPORTED;
  const std::scoped_lock lock(state().mutex);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return CUDA_SUCCESS;
  } else {
    return body();
  }
}

/// The same, for a call that needs a current context.
template <class Body>
CUresult call_in_context(const char* name, Body body) {
  return state().started && current_context() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : call(name, body);
}

}  // namespace fakes
