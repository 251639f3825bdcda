#include "device/ipc.hpp"

#include <array>
#include <bit>

#include "device/cuda/driver.hpp"

namespace gpurun::device {
namespace {

bool fetch_handle(Export& place, const Context& context) {
  thread_local std::array<Export, 16> recent{};
  Export& known = recent[place.allocation_id % recent.size()];
  if (known.allocation_id == place.allocation_id && known.allocation_start == place.allocation_start) {
    place.handle = known.handle;
    return true;
  }
  const Context::Scope scope(context);
  CUipcMemHandle handle{};
  if (driver().cuIpcGetMemHandle(&handle, place.allocation_start) != CUDA_SUCCESS) return false;
  place.handle = std::bit_cast<decltype(place.handle)>(handle);
  known = place;
  return true;
}

}  // namespace

Mapping open_allocation(const Export& place, const Context& context) {
  const Context::Scope scope(context);
  CUdeviceptr start = 0;
  GPURUN_CUDA(cuIpcOpenMemHandle, &start, std::bit_cast<CUipcMemHandle>(place.handle),
              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return {reinterpret_cast<const std::byte*>(start), [&context](const std::byte* mapped) {
            // A context that the program has reset took its mappings with it.
            if (Context::owning(reinterpret_cast<Address>(mapped)) != &context) return;
            const Context::Scope closing(context);
            driver().cuIpcCloseMemHandle(reinterpret_cast<CUdeviceptr>(mapped));
          }};
}

std::optional<Export> export_memory(Address address, size_t bytes, const Context& context) {
  return export_memory(address, bytes, context, [](Export&) { return true; });
}

std::optional<Export> export_memory(Address address, size_t bytes, const Context& context,
                                    FunctionRef<bool(Export&)> is_wanted) {
  Export place{.address = address};
  unsigned capable = 0;
  std::array names{CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 4> values{&capable, &place.allocation_id, &place.allocation_start, &place.allocation_bytes};
  const bool exported =
      driver().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) == CUDA_SUCCESS &&
      capable != 0 && address + bytes <= place.allocation_start + place.allocation_bytes && is_wanted(place) &&
      fetch_handle(place, context);
  return exported ? std::optional(place) : std::nullopt;
}

bool is_allocated(const Export& place) {
  unsigned long long id = 0;
  void* value = &id;
  auto name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  return driver().cuPointerGetAttributes(1, &name, &value, place.allocation_start) == CUDA_SUCCESS &&
         id == place.allocation_id;
}

}  // namespace gpurun::device
