#pragma once

#include <cstddef>

namespace gpurun::shm {

/// For what another core has just written: its cache lines then come together, and not one after another.
template <class Value>
void prefetch(const Value& value) {
  constexpr size_t line = 64;
  for (size_t offset = 0; offset < sizeof value; offset += line)
    __builtin_prefetch(reinterpret_cast<const char*>(&value) + offset);
}

}  // namespace gpurun::shm
