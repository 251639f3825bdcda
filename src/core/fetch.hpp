#pragma once

#include <span>

#include "core/copies.hpp"

namespace gpurun::core {

/// A lone `Copies::pack` that is waited for. A few bytes are seen to arrive in host memory 2 us before their event
/// passes.
class Fetch {
 public:
  Fetch(const Region& from, Packed to, int64_t bytes, int64_t first = 0);
  void wait() const;

 private:
  std::span<unsigned char> watched_;
  std::vector<device::Event> events_;
};

}  // namespace gpurun::core
