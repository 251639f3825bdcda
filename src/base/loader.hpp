#pragma once

#include <link.h>

namespace gpurun {

/// How many objects the process has ever loaded. Looking for a library that is not there costs a thousand times more.
inline unsigned long long loads_so_far() {
  unsigned long long loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        *static_cast<unsigned long long*>(result) = info->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

}  // namespace gpurun
