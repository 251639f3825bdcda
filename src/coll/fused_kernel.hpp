#pragma once

#include "coll/call.hpp"
#include "device/kernels.hpp"
#include "shm/node.hpp"

namespace gpurun::coll {

/// One member's part of a fused call. The first member on each GPU works, for all on that GPU.
class FusedKernel {
 public:
  FusedKernel(shm::SharedCall& shared, const Call& call);

  /// Then all members work, and each writes only its own result.
  static bool each_fetches(shm::SharedCall& shared, const Call& call);

  [[nodiscard]] bool works_alone() const { return share_ == 0 && workers_ == 1; }
  /// Opens the others' buffers, and changes none. False if that is not possible now.
  bool prepare(shm::Node& node, std::span<const int> members);
  /// Throws DriverError.
  void run() const;

 private:
  [[nodiscard]] int worker_for(int rank) const;
  void reduce_slice() const;
  void reduce_own_result() const;
  void exchange() const;

  shm::SharedCall& shared_;
  const Call& call_;
  bool each_fetches_;
  int workers_ = 0;
  /// This member's place among the workers; negative if it is none.
  int share_ = -1;
  const device::Kernels* kernels_ = nullptr;
  std::vector<device::Mapping> open_;
  std::array<device::Address, device::most_group_members> sends_{};
  std::array<device::Address, device::most_group_members> receives_{};
};

}  // namespace gpurun::coll
