#pragma once

#include <stdexcept>

#include "core/layout.hpp"
#include "device/context.hpp"

namespace gpurun::core {

using device::Address;
using device::Context;

/// A call that gpurun will not serve with device memory. The text says why, and what to do.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// `count` elements at `base`.
struct Region {
  Address base = 0;
  int64_t count = 0;
  const Layout* layout = nullptr;
  /// Null for host memory.
  Context* context = nullptr;
  /// False if the elements lie on several GPUs, which one kernel may not reach.
  bool one_context = true;
  /// Some lie in host memory, and others on a GPU.
  bool touches_host = false;

  [[nodiscard]] int64_t bytes() const { return count * layout->size(); }
  [[nodiscard]] bool dense() const { return layout->dense(count); }
  [[nodiscard]] Address lowest() const { return base + layout->low(count); }
  /// Nothing unless one kernel can copy it together with others.
  [[nodiscard]] std::optional<device::Box> short_box() const;
};

/// Memory that is contiguous.
Region stretch(Address start, int64_t bytes, Context* context);

/// Finds out which memory holds the elements.
Region locate(Address base, int64_t count, const Layout& layout);

/// True for device memory that is not managed.
bool out_of_cpu_reach(Address address);

}  // namespace gpurun::core
