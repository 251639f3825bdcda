#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "device/context.hpp"

namespace gpurun::device {

/// Names a place in device memory for another process. It is plain data.
struct Export {
  CUipcMemHandle handle;
  /// Addresses are used again after a free; ids never are.
  unsigned long long allocation_id;
  Address allocation_start;
  size_t allocation_bytes;
  Address address;

  /// The GPU memory that stays in use while it is open. Small allocations lie in blocks, which are opened whole.
  [[nodiscard]] size_t bytes_held() const { return std::max(allocation_bytes, size_t{2} << 20); }
};

/// Nothing for memory that CUDA IPC cannot share: pools, virtual memory mappings and managed memory.
std::optional<Export> export_memory(Address address, size_t bytes, const Context& context);

/// Other processes' allocations, kept open because opening one takes a quarter of a millisecond.
/// An open one stays allocated after its owner frees it, so their total size is bounded.
class Imports {
 public:
  /// The place stays mapped while this is held.
  using Mapping = std::shared_ptr<const std::byte>;

  explicit Imports(size_t limit) : limit_(limit) {}

  /// The process's cache, bounded by `buffers.ipc_cache`.
  static Imports& shared();

  /// `owner` is any number that tells the exporting processes apart. Throws DriverError.
  Mapping open(int owner, const Export& place, const Context& context);
  void close_all();
  /// How often the driver has been asked to open an allocation.
  [[nodiscard]] uint64_t openings() const { return openings_; }

 private:
  struct Entry {
    int owner;
    const Context* context;
    Export exported;
    Mapping start;
  };

  std::mutex mutex_;
  /// Most recently used first.
  std::list<Entry> entries_;
  size_t limit_;
  std::atomic<uint64_t> openings_ = 0;
};

}  // namespace gpurun::device
