#pragma once

#include "coll/hierarchical.hpp"
#include "pmpi/communicator.hpp"

namespace gpurun::pmpi {

/// What a communicator's hierarchical collectives run on: its ranks on this node, and two private communicators.
/// Use it within a Nested, and outside any Exclusive.
class Hierarchy {
 public:
  /// All ranks call it together. Null on all if they are on one node, or if one cannot take part.
  static std::unique_ptr<Hierarchy> build(Communicator& named);
  Hierarchy(coll::Nodes nodes, coll::NodeGroup group) : nodes_(std::move(nodes)), group_(std::move(group)) {}
  ~Hierarchy();
  Hierarchy(const Hierarchy&) = delete;
  Hierarchy& operator=(const Hierarchy&) = delete;

  /// It has the same ranks as the program's.
  [[nodiscard]] const std::shared_ptr<const MPI_Comm>& whole() const { return whole_; }
  /// On all ranks, a thread of gpurun's may call the MPI.
  [[nodiscard]] bool has_threads() const { return has_threads_; }

  /// It fails on all ranks or on none. The type and the operation are a reduction's.
  void run(const coll::Call& call, MPI_Datatype type, MPI_Op op, coll::Idle idle);

 private:
  int exchange_blocks(const coll::Call& call, const coll::Round& round, std::byte* outgoing, std::byte* incoming) const;

  coll::Nodes nodes_;
  coll::NodeGroup group_;
  std::shared_ptr<const MPI_Comm> whole_;
  /// Its ranks are the nodes' numbers.
  std::shared_ptr<const MPI_Comm> rail_;
  bool has_threads_ = false;
};

}  // namespace gpurun::pmpi
