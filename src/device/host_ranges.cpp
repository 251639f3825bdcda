#include "device/host_ranges.hpp"

#include <cstdlib>
#include <fstream>
#include <string>

namespace gpurun::device {

HostRanges HostRanges::of_this_process() {
  HostRanges ranges;
  const uintptr_t own_end = heap_end();
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* dash = nullptr;
    const uintptr_t start = std::strtoul(line.c_str(), &dash, 16);
    const uintptr_t end = std::strtoul(dash + 1, nullptr, 16);
    // Under an emulator such as Valgrind, the kernel's heap is not the program's.
    if (line.ends_with(" [heap]") && start < own_end && own_end <= end) ranges.heap_start_ = start;
    if (line.ends_with(" [stack]")) {
      ranges.stack_start_ = start;
      ranges.stack_end_ = end;
    }
  }
  return ranges;
}

}  // namespace gpurun::device
