#include "device/ipc.hpp"

#include <algorithm>
#include <array>

#include "device/options.hpp"

namespace gpurun::device {
namespace {

bool overlap(const Export& one, const Export& other) {
  return one.allocation_start < other.allocation_start + other.allocation_bytes &&
         other.allocation_start < one.allocation_start + one.allocation_bytes;
}

bool fetch_handle(Export& place) {
  thread_local std::array<Export, 16> recent{};
  Export& known = recent[place.allocation_id % recent.size()];
  if (known.allocation_id == place.allocation_id && known.allocation_start == place.allocation_start) {
    place.handle = known.handle;
    return true;
  }
  if (driver().cuIpcGetMemHandle(&place.handle, place.allocation_start) != CUDA_SUCCESS) return false;
  known = place;
  return true;
}

Imports::Mapping map_allocation(const Export& place, const Context& context) {
  const Context::Scope scope(context);
  CUdeviceptr start = 0;
  GPURUN_CUDA(cuIpcOpenMemHandle, &start, place.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return {reinterpret_cast<const std::byte*>(start), [&context](const std::byte* mapped) {
            // A context that the program has reset took its mappings with it.
            if (Context::owning(reinterpret_cast<Address>(mapped)) != &context) return;
            const Context::Scope closing(context);
            driver().cuIpcCloseMemHandle(reinterpret_cast<CUdeviceptr>(mapped));
          }};
}

}  // namespace

std::optional<Export> export_memory(Address address, size_t bytes, const Context& context) {
  Export place{.address = address};
  unsigned capable = 0;
  std::array names{CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 4> values{&capable, &place.allocation_id, &place.allocation_start, &place.allocation_bytes};
  const Context::Scope scope(context);
  const bool exported =
      driver().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) == CUDA_SUCCESS &&
      capable != 0 && address + bytes <= place.allocation_start + place.allocation_bytes && fetch_handle(place);
  return exported ? std::optional(place) : std::nullopt;
}

Imports& Imports::shared() {
  static auto& imports = *new Imports(options().ipc_cache);
  return imports;
}

Imports::Mapping Imports::open(int owner, const Export& place, const Context& context) {
  const std::scoped_lock lock(mutex_);
  const auto within = [&](const Mapping& start) {
    return Mapping(start, start.get() + (place.address - place.allocation_start));
  };
  const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.owner == owner && entry.exported.allocation_id == place.allocation_id && entry.context == &context;
  });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return within(known->start);
  }

  // What lay at the same addresses has been freed, and the driver opens an allocation in one context only.
  std::erase_if(entries_, [&](const Entry& entry) { return entry.owner == owner && overlap(entry.exported, place); });
  ++openings_;
  const Mapping start = map_allocation(place, context);
  if (place.bytes_held() <= limit_) {
    entries_.push_front({owner, &context, place, start});
    size_t total = 0;
    std::erase_if(entries_, [&](const Entry& entry) { return (total += entry.exported.bytes_held()) > limit_; });
  }
  return within(start);
}

void Imports::close_all() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

}  // namespace gpurun::device
