#pragma once

#include "pmpi/incoming_pieces.hpp"

namespace gpurun::pmpi {

/// Copies a message to the host piece by piece, and sends each piece as soon as it is there.
class OutgoingPieces {
 public:
  /// `memory` has room for `slots` pieces, which are used in turn. `owner` keeps it.
  OutgoingPieces(const Pieces& pieces, Located source, std::byte* memory, int slots, std::shared_ptr<void> owner)
      : pieces_(pieces), source_(std::move(source)), memory_(memory), slots_(slots), owner_(std::move(owner)) {}

  /// Queues the next copy if there is room, and notes those that have ended. Call it outside any Exclusive.
  void copy();
  /// No copy can start before a piece has been sent, and none is running.
  [[nodiscard]] bool is_full() const { return copied_ == end_of_room(); }
  /// Sends what has been copied. True once the MPI has all pieces.
  bool send(MPI_Comm comm, int peer);
  /// True once the MPI has completed all that it was given.
  bool is_delivered();
  /// Throws what has made a copy fail. The receiver then gets empty pieces.
  void check() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  [[nodiscard]] std::byte* slot_of(int index) const { return memory_ + index % slots_ * pieces_.piece_bytes; }
  [[nodiscard]] int end_of_room() const { return std::min(pieces_.count(), delivered_ + slots_); }
  void attempt(FunctionRef<void()> step);

  Pieces pieces_;
  Located source_;
  std::byte* memory_;
  int slots_;
  std::shared_ptr<void> owner_;
  /// For the pieces from `copied_` on.
  std::deque<std::vector<device::Event>> copies_;
  /// For the pieces from `delivered_` on.
  std::deque<MPI_Request> sends_;
  int copied_ = 0;
  int delivered_ = 0;
  std::exception_ptr failure_;
};

}  // namespace gpurun::pmpi
