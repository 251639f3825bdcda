#pragma once

#include "coll/team.hpp"
#include "device/device_pool.hpp"
#include "shm/node.hpp"

namespace gpurun::coll {

/// What one member lets the others' kernels touch in a fused call: its own buffers, or a copy of what it sends.
class FusedBuffers {
 public:
  FusedBuffers(shm::Node& node, const Call& call, bool is_small) : node_(node), call_(call), is_small_(is_small) {}
  /// A copy that was made in vain must end before its memory is used again.
  ~FusedBuffers();
  FusedBuffers(const FusedBuffers&) = delete;
  FusedBuffers& operator=(const FusedBuffers&) = delete;

  /// Whether this member can take part. Not now where that depends on earlier calls.
  Answer describe(shm::BufferDescriptor& buffers);
  [[nodiscard]] bool is_small() const { return is_small_; }
  [[nodiscard]] bool is_copy() const { return copy_ != nullptr; }
  /// Waits until others may touch them. False after a failure.
  bool make_ready();

 private:
  [[nodiscard]] bool suits_a_kernel(const std::vector<core::Region>& blocks, int64_t block_bytes) const;
  std::optional<device::Export> expose(const std::vector<core::Region>& blocks);
  std::optional<device::Export> copy_sends();

  shm::Node& node_;
  const Call& call_;
  bool is_small_;
  bool is_unshareable_ = false;
  device::DevicePool::Block copy_;
  device::Event copied_;
  bool is_ready_ = false;
};

}  // namespace gpurun::coll
