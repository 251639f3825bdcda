#include "pmpi/outgoing_pieces.hpp"

namespace gpurun::pmpi {

void OutgoingPieces::attempt(FunctionRef<void()> step) {
  try {
    step();
  } catch (const std::exception&) {
    if (!failure_) failure_ = std::current_exception();
  }
}

void OutgoingPieces::copy() {
  const int next = copied_ + static_cast<int>(copies_.size());
  if (next < end_of_room()) {
    std::vector<device::Event>& events = copies_.emplace_back();
    attempt([&] {
      if (failure_) return;
      core::Copies copies;
      copies.pack(source_.region, core::Packed::host(slot_of(next)), pieces_.size_of(next), next * pieces_.piece_bytes);
      events = copies.submit();
    });
  }
  for (; !copies_.empty(); copies_.pop_front(), ++copied_) {
    bool has_ended = true;
    attempt([&] { has_ended = std::ranges::all_of(copies_.front(), &device::Event::has_passed); });
    if (!has_ended) return;
  }
}

bool OutgoingPieces::send(MPI_Comm comm, int peer) {
  is_delivered();
  for (int next = delivered_ + static_cast<int>(sends_.size()); next < copied_; ++next) {
    const int bytes = failure_ ? 0 : pieces_.size_of(next);
    real.Isend(slot_of(next), bytes, MPI_BYTE, peer, pieces_.tag, comm, &sends_.emplace_back());
  }
  return copied_ == pieces_.count();
}

bool OutgoingPieces::is_delivered() {
  for (int complete = 0; !sends_.empty(); sends_.pop_front(), ++delivered_) {
    real.Test(&sends_.front(), &complete, MPI_STATUS_IGNORE);
    if (complete == 0) return false;
  }
  return true;
}

}  // namespace gpurun::pmpi
