// Streams, and when their work is done.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

#include "fakes/cuda/state.hpp"

using namespace fakes;
using namespace std::chrono_literals;

namespace {

bool is_late() {
  static const bool late = std::getenv("FAKE_CUDA_LATE") != nullptr;
  return late;
}

/// False if it is held up before it has done that many.
bool advance(CUstream stream, uint64_t steps) {
  for (; stream->steps_done < steps; ++stream->steps_done) {
    if (!stream->queued.front()()) return false;
    stream->queued.pop_front();
  }
  return true;
}

void push(CUstream stream, CUstream_st::Step step) {
  CUstream leader = &stream->context->default_stream;
  if (stream->follows_default_stream && !leader->queued.empty())
    stream->queued.emplace_back([leader, steps = leader->steps_given()] { return advance(leader, steps); });
  stream->queued.push_back(std::move(step));
}

[[noreturn]] void give_late_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (;;) {
    std::this_thread::sleep_for(200us);
    const std::scoped_lock lock(state().mutex);
    for (auto& [gpu, context] : state().primary_contexts) {
      advance(&context.default_stream, context.default_stream.steps_watched);
      for (CUstream stream : context.streams) advance(stream, stream->steps_watched);
    }
  }
}

}  // namespace

CUstream fakes::resolve(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return &current_context()->default_stream;
  if (stream->context != current_context()) misuse("a stream is used outside its context");
  return stream;
}

CUresult fakes::enqueue(CUstream stream, std::function<void()> work) {
  stream = resolve(stream);
  if (const CUresult spoilt = note_use_of(stream); spoilt != CUDA_SUCCESS) return spoilt;
  push(stream, [work = std::move(work)] {
    work();
    return true;
  });
  return CUDA_SUCCESS;
}

void fakes::enqueue_kernel(CUstream stream, std::function<void()> work) {
  push(resolve(stream), [context = current_context()] {
    return context->is_full_until == nullptr || std::atomic_ref(*context->is_full_until) != 0;
  });
  enqueue(stream, std::move(work));
}

void fakes::synchronise(CUstream stream) {
  stream = resolve(stream);
  for (const uint64_t steps = stream->steps_given(); !advance(stream, steps);) {
    state().mutex.unlock();
    std::this_thread::sleep_for(100us);
    state().mutex.lock();
  }
}

void fakes::drain(CUcontext context) {
  const auto finish = [](CUstream stream) {
    while (!advance(stream, stream->steps_given())) std::this_thread::sleep_for(100us);
  };
  finish(&context->default_stream);
  std::ranges::for_each(context->streams, finish);
}

// The host is about to watch the flag, which is its way to wait.
void fakes::give_signal(CUstream stream, CUdeviceptr flag, uint32_t value) {
  if (allocation_at(flag) == nullptr) misuse("a signal is written to pageable memory");
  stream = resolve(stream);
  enqueue(stream, [=] { std::atomic_ref(*reinterpret_cast<uint32_t*>(reach(flag, sizeof value))) = value; });
  stream->steps_watched = stream->steps_given();
  if (!is_late() && advance(stream, stream->steps_watched)) return;
  static std::once_flag started;
  std::call_once(started, [] { std::thread(give_late_signals).detach(); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  static auto& all = *new std::deque<CUstream_st>;
  return call_in_context(__func__, [&] {
    *stream = &all.emplace_back(CUstream_st{current_context(), flags != CU_STREAM_NON_BLOCKING});
    current_context()->streams.push_back(*stream);
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }

CUresult cuStreamSynchronize(CUstream stream) {
  return call_in_context(__func__, [&] {
    const CUresult spoilt = note_use_of(resolve(stream));
    if (spoilt == CUDA_SUCCESS) synchronise(stream);
    return spoilt;
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return call_in_context(__func__, [&] {
    if (const CUresult spoilt = note_use_of(resolve(stream)); spoilt != CUDA_SUCCESS) return spoilt;
    return resolve(stream)->queued.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  static auto& all = *new std::deque<CUevent_st>;
  return call_in_context(__func__, [&] { *event = &all.emplace_back(); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call_in_context(__func__, [&] { *event = {resolve(stream), resolve(stream)->steps_given()}; });
}

// With FAKE_CUDA_LATE, the first answer is always no.
CUresult cuEventQuery(CUevent event) {
  return call_in_context(__func__, [&] {
    const bool is_early = is_late() && !std::exchange(event->was_asked_about, true);
    return !is_early && advance(event->stream, event->steps) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr flag, cuuint32_t value, unsigned) {
  return call_in_context(__func__, [&] { give_signal(stream, flag, value); });
}

// It stands for a kernel that runs until the host tells it to end.
CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr flag, cuuint32_t value, unsigned) {
  return call_in_context(__func__, [&] {
    push(resolve(stream),
         [=] { return std::atomic_ref(*reinterpret_cast<uint32_t*>(reach(flag, sizeof value))) >= value; });
  });
}

CUresult cuCtxSynchronize() {
  return call_in_context(__func__, [&] { drain(current_context()); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return call_in_context(__func__, [&] { return enqueue(stream, [=] { function(argument); }); });
}
