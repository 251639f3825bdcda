#pragma once

#include <cuda.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

/// A stand-in for libcuda.so.1. Its device memory faults when the CPU touches it, and its asynchronous work
/// happens only when it is waited for, so a missed staging or a missed wait fails as it does on a GPU.
///
///   FAKE_GPUS       the number of GPUs, which CUDA_VISIBLE_DEVICES then filters
///   FAKE_CUDA_MPS   if set, the process is an MPS client
///   FAKE_CUDA_FAIL  names of calls that fail, such as cuIpcOpenMemHandle; NAME=CODE gives the code
///   FAKE_CUDA_LATE  if set, signals are given by a thread of the driver's, a little after they were queued
///   FAKE_CUDA_VERSION     what cuDriverGetVersion says
///   FAKE_CUDA_CAPABILITY  the compute capability, as 90
///   FAKE_CUDA_PEERS       faults between pairs of GPUs, as `0-1:refused 2-3:bad-copies`; see PeerFault
///   FAKE_CUDA_STRICT_IPC  if set, freeing memory that another process has open ends the process
///   FAKE_CUDA_OWN_IPC     if set, a process may open its own memory, so that threads can stand for ranks
///
/// A program makes single calls fail with fake_cuda_fail. Its kernel fill_gpu keeps all others from starting.

struct CUstream_st {
  /// False if it cannot be done yet.
  using Step = std::function<bool()>;

  CUcontext context;
  bool follows_default_stream;
  std::deque<Step> queued;
  uint64_t steps_done = 0;
  /// The steps up to the last signal, which go on by themselves.
  uint64_t steps_watched = 0;

  [[nodiscard]] uint64_t steps_given() const { return steps_done + queued.size(); }
};

struct CUfunc_st {
  void (*launch)(const void* job, CUstream stream);
  size_t job_bytes;
};

struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t steps = 0;
  bool was_asked_about = false;
};

struct CUctx_st {
  int ordinal;
  unsigned long long id;
  int references;
  CUstream_st default_stream;
  std::vector<CUstream> streams;
  /// No kernel starts while this word is zero.
  uint32_t* is_full_until = nullptr;
};

namespace fakes {

/// The first two make cuIpcOpenMemHandle fail. With the others it succeeds, and accesses fail or go wrong silently.
enum class PeerFault { none, refused, too_many, failed_copies, bad_copies, bad_kernel_reads, lost_kernel_writes };
enum class Engine { copy, kernel };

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
  PeerFault fault = PeerFault::none;
  /// What a faulty access reaches in place of `backing`.
  char* decoy = nullptr;
  /// It is imported from another GPU.
  std::optional<int> far_gpu = {};
};

struct State {
  std::recursive_mutex mutex;
  std::atomic<bool> started = false;
  /// The machine's index of each visible GPU.
  std::vector<int> gpus;
  std::map<int, CUctx_st> primary_contexts;
  std::map<CUdeviceptr, Allocation> allocations;
  unsigned long long next_id = 1;
  size_t openings = 0;
  std::atomic<size_t> launches = 0;
  /// Read from or written to other GPUs, by GPU.
  std::map<int, size_t> link_bytes;
  size_t pinned_bytes = 0;
  size_t most_pinned_bytes = 0;
};

State& state();
CUcontext current_context();
CUresult scripted_result(const char* call);
/// Between two of the machine's GPUs, in either direction.
PeerFault fault_between(int gpu, int other);
[[noreturn]] void misuse(const char* what);

/// The allocation that holds `address`, or null.
std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address);
/// Whether they lie in one allocation, or in mapped ranges that follow each other.
bool fits(CUdeviceptr address, size_t bytes);
/// Where the CPU reaches `bytes` at `address`. Ends the process if they overrun their allocation.
char* reach(CUdeviceptr address, size_t bytes, Engine engine = Engine::copy);
void free_allocations_of(CUcontext context);

CUstream resolve(CUstream stream);
CUresult enqueue(CUstream stream, std::function<void()> work);
void enqueue_kernel(CUstream stream, std::function<void()> work);
void synchronise(CUstream stream);
/// Waits for all streams, and keeps other threads out meanwhile.
void drain(CUcontext context);
/// Writes `value` once the stream has come that far.
void give_signal(CUstream stream, CUdeviceptr flag, uint32_t value);

/// These spoil the graphs that are being captured, where a real driver would, and then give its error.
CUresult note_unsafe_call(const char* call);
CUresult note_use_of(CUstream stream);

/// Runs the body of a driver call.
template <class Body>
CUresult call(const char* name, Body body) {
  if (!state().started) return CUDA_ERROR_NOT_INITIALIZED;
  if (const CUresult scripted = scripted_result(name); scripted != CUDA_SUCCESS) return scripted;
  const std::scoped_lock lock(state().mutex);
  if (const CUresult spoilt = note_unsafe_call(name); spoilt != CUDA_SUCCESS) return spoilt;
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
