// GPUs and contexts.
#include <algorithm>
#include <cstring>
#include <sstream>

#include "fakes/cuda/state.hpp"
#include "fakes/identity.hpp"

namespace fakes {
namespace {

// Like the real one, it can be used while its thread ends.
thread_local auto& context_stack = *new std::vector<CUcontext>;

// As in the real driver, the list ends at its first bad entry.
std::vector<int> visible_gpus() {
  std::vector<int> gpus;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  for (int index = 0; list == nullptr && index < gpu_count(); ++index) gpus.push_back(index);
  std::istringstream entries(list != nullptr ? list : "");
  for (std::string entry; std::getline(entries, entry, ',');) {
    int index = 0;
    const auto names = [&] {
      return entry == std::to_string(index) || (entry.size() > 4 && gpu_uuid(index).starts_with(entry));
    };
    while (index < gpu_count() && !names()) ++index;
    if (index == gpu_count()) break;
    gpus.push_back(index);
  }
  return gpus;
}

struct Fault {
  std::string call;
  int to_fail;
  CUresult code;
};

auto& faults = *new std::vector<Fault>;

CUresult next_fault(std::string_view call) {
  const std::scoped_lock lock(state().mutex);
  const auto fault = std::ranges::find(faults, call, &Fault::call);
  return fault != faults.end() && fault->to_fail-- > 0 ? fault->code : CUDA_SUCCESS;
}

template <class Body>
CUresult call_on_gpu(const char* name, CUdevice gpu, Body body) {
  if (state().started && (gpu < 0 || gpu >= std::ssize(state().gpus))) return CUDA_ERROR_INVALID_DEVICE;
  return call(name, body);
}

}  // namespace

State& state() {
  static auto& instance = *new State;
  return instance;
}

CUcontext current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }

CUresult scripted_result(const char* call) {
  static const char* names = std::getenv("FAKE_CUDA_FAIL");
  const size_t length = std::strcspn(call, "_");
  const char* entry = names != nullptr ? std::strstr(names, std::string(call, length).c_str()) : nullptr;
  if (entry == nullptr) return next_fault({call, length});
  return entry[length] == '=' ? static_cast<CUresult>(std::strtol(entry + length + 1, nullptr, 10))
                              : CUDA_ERROR_NOT_SUPPORTED;
}

PeerFault fault_between(int gpu, int other) {
  // In the order of PeerFault.
  constexpr std::array<std::string_view, 7> names{
      "none", "refused", "too-many", "failed-copies", "bad-copies", "bad-kernel-reads", "lost-kernel-writes"};
  const std::string pair = std::to_string(std::min(gpu, other)) + "-" + std::to_string(std::max(gpu, other)) + ":";
  const char* list = std::getenv("FAKE_CUDA_PEERS");
  std::istringstream entries(list != nullptr ? list : "");
  for (std::string entry; entries >> entry;) {
    if (!entry.starts_with(pair)) continue;
    const auto* found = std::ranges::find(names, entry.substr(pair.size()));
    if (found == names.end()) misuse("FAKE_CUDA_PEERS names an unknown fault");
    return static_cast<PeerFault>(found - names.begin());
  }
  return PeerFault::none;
}

void misuse(const char* what) {
  std::fprintf(stderr, "stand-in CUDA driver: %s\n", what);
  std::abort();
}

}  // namespace fakes

using namespace fakes;

extern "C" int fake_cuda_started() { return static_cast<int>(state().started.load()); }

/// The next `to_fail` calls with this name give `code`. It replaces an earlier order.
extern "C" void fake_cuda_fail(const char* call, int to_fail, CUresult code) {
  const std::scoped_lock lock(state().mutex);
  std::erase_if(faults, [&](const Fault& fault) { return fault.call == call; });
  faults.push_back({call, to_fail, code});
}

CUresult cuInit(unsigned) {
  const std::scoped_lock lock(state().mutex);
  if (!state().started) state().gpus = visible_gpus();
  state().started = !state().gpus.empty();
  return state().started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = number_in("FAKE_CUDA_VERSION", std::max(CUDA_VERSION, 13000));
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAMED(code) \
  { CUDA_ERROR_##code, "CUDA_ERROR_" #code }
  static auto& names = *new std::map<CUresult, const char*>{
      NAMED(NOT_SUPPORTED), NAMED(NO_DEVICE),         NAMED(INVALID_DEVICE),          NAMED(OUT_OF_MEMORY),
      NAMED(INVALID_IMAGE), NAMED(NO_BINARY_FOR_GPU), NAMED(PEER_ACCESS_UNSUPPORTED), NAMED(TOO_MANY_PEERS)};
  *name = names.contains(error) ? names.at(error) : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] { *count = static_cast<int>(state().gpus.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call_on_gpu(__func__, ordinal, [&] { *device = ordinal; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice gpu) {
  constexpr int mps_enabled = 133;
  return call_on_gpu(__func__, gpu, [&] {
    *value = static_cast<int>(attribute == mps_enabled && std::getenv("FAKE_CUDA_MPS") != nullptr);
    const int capability = number_in("FAKE_CUDA_CAPABILITY", 90);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = capability / 10;
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = capability % 10;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] { std::snprintf(name, length, "Stand-in GPU"); });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] { std::snprintf(text, length, "%s", gpu_pci_id(state().gpus[gpu]).c_str()); });
}

// The first version, which cannot tell MIG instances apart, is left out so that nothing comes to use it.
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] { *uuid = {{static_cast<char>(state().gpus[gpu]), '\xfa', '\x4e'}}; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] {
    *context = &state().primary_contexts[gpu];
    if ((*context)->references++ > 0) return;
    (*context)->ordinal = gpu;
    (*context)->id = state().next_id++;
    (*context)->default_stream.context = *context;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] {
    CUctx_st& context = state().primary_contexts[gpu];
    drain(&context);
    free_allocations_of(&context);
    for (CUstream stream : context.streams) stream->context = nullptr;
    context.streams.clear();
    context.id = state().next_id++;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu) {
  return call_on_gpu(__func__, gpu, [&] {
    if (--state().primary_contexts[gpu].references == 0) cuDevicePrimaryCtxReset(gpu);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned* flags, int* active) {
  return call_on_gpu(__func__, gpu, [&] {
    *flags = 0;
    *active = static_cast<int>(state().primary_contexts[gpu].references > 0);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, [&] { *context = current_context(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call(__func__, [&] {
    if (!context_stack.empty()) context_stack.pop_back();
    if (context != nullptr) context_stack.push_back(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, [&] { context_stack.push_back(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call_in_context(__func__, [&] {
    if (context != nullptr) *context = current_context();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* gpu) {
  return call_in_context(__func__, [&] { *gpu = current_context()->ordinal; });
}

extern "C" CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call(__func__, [&] { *id = context->id; });
}
