#include "device/context.hpp"

#include <algorithm>
#include <bit>
#include <cctype>

#include "base/registry.hpp"
#include "device/cuda/driver.hpp"
#include "device/options.hpp"

namespace gpurun::device {
namespace {

// CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which headers before 12.3 lack.
constexpr auto mps_enabled = static_cast<CUdevice_attribute>(133);

// A context that is reset keeps its handle and gets a new id.
Context* context_for(CUcontext handle) {
  using Key = std::pair<CUcontext, unsigned long long>;
  Key key{handle, 0};
  if (driver().cuCtxGetId != nullptr) driver().cuCtxGetId(handle, &key.second);
  static constinit Registry<Key, Context> known;
  return &known.of(key, handle);
}

// Pool and virtual memory belong to a GPU, and to no context.
CUcontext context_on(int ordinal) {
  CUdevice gpu{};
  GPURUN_CUDA(cuDeviceGet, &gpu, ordinal);
  CUcontext handle{};
  CUdevice current_gpu{};
  if (driver().cuCtxGetDevice(&current_gpu) == CUDA_SUCCESS && current_gpu == gpu) {
    GPURUN_CUDA(cuCtxGetCurrent, &handle);
    return handle;
  }
  unsigned flags = 0;
  int active = 0;
  GPURUN_CUDA(cuDevicePrimaryCtxGetState, gpu, &flags, &active);
  GPURUN_CUDA(cuDevicePrimaryCtxRetain, &handle, gpu);
  if (active != 0) GPURUN_CUDA(cuDevicePrimaryCtxRelease, gpu);
  return handle;
}

std::string pci_id_of(CUdevice gpu) {
  std::array<char, 32> text{};
  driver().cuDeviceGetPCIBusId(text.data(), text.size(), gpu);
  std::ranges::transform(text, text.begin(), [](char letter) { return static_cast<char>(std::tolower(letter)); });
  return text.data();
}

}  // namespace

Context::Context(void* handle) : handle_(handle) {
  const Scope scope(*this);
  CUuuid uuid{};
  int mps = 0;
  GPURUN_CUDA(cuCtxGetDevice, &gpu_);
  GPURUN_CUDA(cuDeviceGetUuid_v2, &uuid, gpu_);
  std::ranges::copy(uuid.bytes, uuid_.begin());
  under_mps_ = driver().cuDeviceGetAttribute(&mps, mps_enabled, gpu_) == CUDA_SUCCESS && mps != 0;
  stream_ = make_urgent_stream(options().wait_default_stream ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
}

Context* Context::owning(Address address) {
  const Driver* cuda = loaded_driver();
  if (cuda == nullptr) return nullptr;
  unsigned type = 0;
  CUcontext handle{};
  int ordinal = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 3> values{&type, &handle, &ordinal};
  // This fails at once, and starts nothing, while the program has not started the driver.
  if (cuda->cuPointerGetAttributes(names.size(), names.data(), values.data(), address) != CUDA_SUCCESS) return nullptr;
  if (type != CU_MEMORYTYPE_DEVICE) return nullptr;
  return context_for(handle != nullptr ? handle : context_on(std::max(ordinal, 0)));
}

Context* Context::current() {
  const Driver* cuda = loaded_driver();
  CUcontext handle{};
  CUdevice gpu{};
  const bool usable = cuda != nullptr && cuda->cuCtxGetCurrent(&handle) == CUDA_SUCCESS && handle != nullptr &&
                      cuda->cuCtxGetDevice(&gpu) == CUDA_SUCCESS;
  return usable ? context_for(handle) : nullptr;
}

Context::Scope::Scope(const Context& context) {
  CUcontext current{};
  GPURUN_CUDA(cuCtxGetCurrent, &current);
  pushed_ = current != context.handle_;
  if (pushed_) GPURUN_CUDA(cuCtxPushCurrent, static_cast<CUcontext>(context.handle_));
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  capture_mode_ = mode;
}

Context::Scope::~Scope() {
  auto mode = static_cast<CUstreamCaptureMode>(capture_mode_);
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  CUcontext popped{};
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

std::string Context::pci_id() const { return pci_id_of(gpu_); }

void Context::wait() const {
  const Scope scope(*this);
  GPURUN_CUDA(cuStreamSynchronize, stream_of(*this));
}

void Context::check_stream() const {
  const Scope scope(*this);
  const CUresult result = driver().cuStreamQuery(stream_of(*this));
  if (result != CUDA_ERROR_NOT_READY) check("cuStreamQuery", result);
}

// Until the driver has seen a kernel's own stream idle, each question about the default stream takes 1.3 us in place of
// 0.2. It must also be asked before a copy engine follows the kernel, or that lasts until the next kernel.
Context::LastKernel Context::ask_about_last_kernel() const {
  if (!has_new_kernel_.load(std::memory_order_relaxed) || !options().wait_default_stream) return LastKernel::ended;
  has_new_kernel_.store(false, std::memory_order_relaxed);
  return driver().cuStreamQuery(stream_of(*this)) == CUDA_ERROR_NOT_READY ? LastKernel::running : LastKernel::ended;
}

bool Context::default_stream_is_idle() const {
  if (!options().wait_default_stream) return true;
  const Scope scope(*this);
  // Asking about the default stream would spoil a capture on any stream that follows it.
  CUstreamCaptureStatus status{};
  if (driver().cuStreamIsCapturing(CU_STREAM_LEGACY, &status) != CUDA_SUCCESS) has_captured_ = true;
  if (!has_captured_ && ask_about_last_kernel() == LastKernel::running) note_kernel();
  // gpurun's own last work counts too, and for a moment longer than its flag says.
  constexpr int looks = 12;
  for (int look = 0; look < looks && !has_captured_; ++look) {
    if (driver().cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS) return true;
  }
  return false;
}

void Context::copy(Address to, Address from, size_t bytes) const {
  ask_about_last_kernel();
  GPURUN_CUDA(cuMemcpyAsync, to, from, bytes, stream_of(*this));
}

bool Context::copy_rows(Rows to, Rows from, int64_t length, int64_t rows) const {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = from.start;
  copy.srcPitch = from.stride;
  copy.dstDevice = to.start;
  copy.dstPitch = to.stride;
  copy.WidthInBytes = length;
  copy.Height = rows;
  ask_about_last_kernel();
  return driver().cuMemcpy2DAsync(&copy, stream_of(*this)) == CUDA_SUCCESS;
}

std::optional<Address> Context::reach_pinned(Address memory) {
  CUdeviceptr address = 0;
  const bool is_pinned =
      driver().cuMemHostGetDevicePointer(&address, reinterpret_cast<void*>(memory), 0) == CUDA_SUCCESS;
  return is_pinned ? std::optional<Address>(address) : std::nullopt;
}

std::optional<Address> Context::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  return driver().cuMemAlloc(&address, bytes) == CUDA_SUCCESS ? std::optional<Address>(address) : std::nullopt;
}

Address Context::scratch(size_t bytes) {
  if (bytes <= scratch_bytes_) return scratch_;
  // The smaller ones stay, and come to less than this one.
  const size_t size = std::bit_ceil(std::max(bytes, size_t{1} << 20));
  const auto larger = allocate(size);
  if (!larger) throw DriverError("cuMemAlloc", CUDA_ERROR_OUT_OF_MEMORY);
  scratch_bytes_ = size;
  return scratch_ = *larger;
}

bool is_managed(Address address) {
  unsigned managed = 0;
  void* value = &managed;
  auto name = CU_POINTER_ATTRIBUTE_IS_MANAGED;
  return driver().cuPointerGetAttributes(1, &name, &value, address) == CUDA_SUCCESS && managed != 0;
}

std::vector<GpuInUse> gpus_in_use() {
  std::vector<GpuInUse> used;
  const Driver* cuda = loaded_driver();
  int count = 0;
  if (cuda == nullptr || cuda->cuDeviceGetCount(&count) != CUDA_SUCCESS) return used;
  CUdevice current = -1;
  cuda->cuCtxGetDevice(&current);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice gpu{};
    unsigned flags = 0;
    int active = 0;
    cuda->cuDeviceGet(&gpu, ordinal);
    cuda->cuDevicePrimaryCtxGetState(gpu, &flags, &active);
    if (active == 0 && gpu != current) continue;
    used.push_back({ordinal, pci_id_of(gpu)});
  }
  return used;
}

}  // namespace gpurun::device
