#pragma once

#include "coll/team.hpp"
#include "core/copies.hpp"
#include "device/revocable_launch.hpp"

namespace gpurun::coll {

/// One member's part of a fused call. The first member on each GPU works, for all on that GPU.
class FusedKernel {
 public:
  FusedKernel(const Team& team, const Call& call, bool is_revocable);

  /// Then all members work, and each writes only its own result.
  static bool each_fetches(const Team& team);

  [[nodiscard]] bool has_one_worker() const { return workers_ == 1; }
  /// No other member touches this one's buffers, and its own kernel waits for the default stream.
  [[nodiscard]] bool follows_default_stream() const { return share_ == 0 && workers_ == 1 && !is_revocable_; }
  /// Opens the others' buffers, and changes none. False if that is not possible now.
  bool prepare(shm::Node& node, std::span<const int> members);
  /// False if it was revoked. Throws DriverError.
  [[nodiscard]] bool run() const;

 private:
  [[nodiscard]] int worker_for(int rank) const;
  /// Without a receiver, all get the result in the operands' place.
  [[nodiscard]] device::ReduceJob job_for(int64_t first, std::optional<int> receiver = {}) const;
  void list_reductions(core::Copies& copies) const;
  void list_copies(device::CopyList& copies) const;
  void queue_behind(const device::Signal& gate) const;

  const Team& team_;
  const Call& call_;
  bool is_revocable_;
  bool each_fetches_;
  bool each_works_;
  int workers_ = 0;
  /// This member's place among the workers; negative if it is none.
  int share_ = -1;
  const device::Kernels* kernels_ = nullptr;
  device::RevocableLaunch* revocable_ = nullptr;
  std::vector<device::Mapping> open_;
  std::array<device::Address, device::most_group_members> sends_{};
  std::array<device::Address, device::most_group_members> receives_{};
};

}  // namespace gpurun::coll
