#pragma once

#include <atomic>
#include <cstdint>

namespace gpurun::device {

extern uintptr_t program_break asm("__curbrk");

/// Not sbrk(0): under UCX's hooks that sets the end anew, which unmaps what another thread has just allocated.
inline uintptr_t heap_end() { return std::atomic_ref(program_break).load(std::memory_order_relaxed); }

/// The C heap and the first thread's stack. Most small buffers lie there, and no driver need be asked about them.
class HostRanges {
 public:
  /// It contains nothing.
  constexpr HostRanges() = default;
  static HostRanges of_this_process();

  [[nodiscard]] bool contain(const void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (address >= stack_start_ && address < stack_end_) return true;
    return address >= heap_start_ && address < heap_end();
  }

 private:
  uintptr_t heap_start_ = UINTPTR_MAX;
  /// As far as it had grown then. A stack never shrinks.
  uintptr_t stack_start_ = 0;
  uintptr_t stack_end_ = 0;
};

}  // namespace gpurun::device
