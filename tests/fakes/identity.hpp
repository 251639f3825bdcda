#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

/// The GPUs that the stand-in CUDA driver and the stand-in NVML both present.
namespace fakes {

/// FAKE_GPUS, or 4.
inline int gpu_count() {
  const char* count = std::getenv("FAKE_GPUS");
  return count != nullptr ? static_cast<int>(std::strtol(count, nullptr, 10)) : 4;
}

inline std::string gpu_uuid(int index) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "GPU-%02xfa4e00-0000-0000-0000-000000000000", index);
  return text.data();
}

inline std::string gpu_pci_id(int index) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "0000:%02x:00.0", 0xa0 + index);
  return text.data();
}

}  // namespace fakes
