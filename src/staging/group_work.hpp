#pragma once

#include <span>
#include <vector>

#include "device/ipc.hpp"
#include "device/kernels.hpp"
#include "staging/region.hpp"

namespace gpurun::staging {

/// A collective call that kernels can do on the members' own buffers.
struct GroupCall {
  enum class Kind : int { allreduce, bcast, allgather, alltoall };

  Kind kind;
  /// The size of one member's contribution for one other.
  int64_t block_bytes;
  int root = 0;
  device::Operator op{};
  device::Number number{};

  bool operator==(const GroupCall&) const = default;
};

/// What a member tells the others before such a call. It is plain data.
struct Ballot {
  bool willing;
  bool under_mps;
  int member;
  device::Uuid gpu;
  GroupCall call;
  device::Export send;
  device::Export receive;
};

/// Willing if both regions are dense, on one GPU, and can be shared.
Ballot cast_ballot(const GroupCall& call, int member, const Region& send, const Region& receive);

bool unanimous(std::span<const Ballot> ballots);
/// True if some members take turns on one GPU.
bool time_sliced(std::span<const Ballot> ballots);

/// One member's part of a call that all have voted for. The first member on each GPU works, for all on that GPU.
class GroupWork {
 public:
  GroupWork(std::span<const Ballot> ballots, int rank, Context& context);

  [[nodiscard]] bool several_workers() const { return workers_.size() > 1; }
  /// Opens the others' buffers, and changes none. False if that is not possible.
  bool prepare();
  /// Throws DriverError.
  void run();

 private:
  void reduce() const;
  void exchange() const;

  std::span<const Ballot> ballots_;
  int rank_;
  Context& context_;
  std::vector<int> workers_;
  const device::Kernels* kernels_ = nullptr;
  std::vector<device::Imports::Mapping> open_;
  std::vector<Address> sends_;
  std::vector<Address> receives_;
};

}  // namespace gpurun::staging
