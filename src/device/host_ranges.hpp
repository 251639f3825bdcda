#pragma once

#include <unistd.h>

#include <cstdint>

namespace gpurun::device {

/// The C heap and the first thread's stack. Most small buffers lie there, and no driver need be asked about them.
class HostRanges {
 public:
  /// It contains nothing.
  constexpr HostRanges() = default;
  static HostRanges of_this_process();

  [[nodiscard]] bool contain(const void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (address >= stack_start_ && address < stack_end_) return true;
    return address >= heap_start_ && address < reinterpret_cast<uintptr_t>(sbrk(0));
  }

 private:
  uintptr_t heap_start_ = UINTPTR_MAX;
  /// As far as it had grown then. A stack never shrinks.
  uintptr_t stack_start_ = 0;
  uintptr_t stack_end_ = 0;
};

}  // namespace gpurun::device
