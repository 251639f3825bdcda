#pragma once

#include "core/region.hpp"
#include "device/pinned_pool.hpp"

namespace gpurun::rma {

/// Host memory that the MPI exposes in place of device memory, which is then the private copy of the standard's
/// separate model. A third copy, from the last merge, shows which side has changed a byte.
class PublicCopy {
 public:
  PublicCopy(device::Address start, int64_t bytes, core::Context& context);

  [[nodiscard]] std::byte* data() const { return public_.get(); }
  [[nodiscard]] int64_t bytes() const { return private_.bytes(); }

  /// Gives each copy the other's changes. Without `reads_private`, that has none.
  void merge(bool reads_private);
  /// Merges only if the public copy has changed.
  void refresh_private();
  /// Programs free their memory before its window, though the standard wants the other order.
  [[nodiscard]] bool has_private() const;

 private:
  core::Region private_;
  device::HostBlock public_;
  device::HostBlock merged_;
};

}  // namespace gpurun::rma
