// The capture of graphs, as far as other calls can spoil it.
#include <algorithm>
#include <array>
#include <string_view>
#include <thread>
#include <utility>

#include "fakes/cuda/state.hpp"

using namespace fakes;

namespace {

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool is_spoilt = false;
};

auto& captures = *new std::map<CUstream, Capture>;
thread_local CUstreamCaptureMode mode_of_thread = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <class Conflicts>
CUresult spoil_if(CUresult error, Conflicts conflicts) {
  CUresult result = CUDA_SUCCESS;
  for (auto& [stream, capture] : captures) {
    if (!conflicts(stream, capture)) continue;
    capture.is_spoilt = true;
    result = error;
  }
  return result;
}

}  // namespace

CUresult fakes::note_unsafe_call(const char* call) {
  static constexpr std::array<std::string_view, 7> unsafe{"cuEventQuery",       "cuMemAlloc",         "cuMemFree",
                                                          "cuMemHostRegister",  "cuIpcOpenMemHandle", "cuStreamQuery",
                                                          "cuStreamSynchronize"};
  const std::string_view name(call);
  if (captures.empty() || mode_of_thread == CU_STREAM_CAPTURE_MODE_RELAXED ||
      std::ranges::count(unsafe, name.substr(0, name.find('_'))) == 0)
    return CUDA_SUCCESS;
  return spoil_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](CUstream, const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && mode_of_thread == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

CUresult fakes::note_use_of(CUstream stream) {
  return spoil_if(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](CUstream captured, const Capture&) {
    return captured->follows_default_stream && stream == &captured->context->default_stream;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, mode_of_thread);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return call_in_context(__func__, [&] { captures[resolve(stream)] = {mode, std::this_thread::get_id()}; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call_in_context(__func__, [&] {
    *graph = nullptr;
    return captures.extract(resolve(stream)).mapped().is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call_in_context(__func__, [&] {
    stream = resolve(stream);
    *status = captures.contains(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    const bool is_followed = std::ranges::any_of(captures, [&](const auto& each) {
      return each.first->follows_default_stream && stream == &each.first->context->default_stream;
    });
    return is_followed ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
  });
}
