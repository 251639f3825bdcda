#pragma once

#include <algorithm>

namespace gpurun::staging {

/// Lending a small payload saves a copy, but costs many times that if the receiver is late or has to open the memory.
/// Each small send earns a little credit and each such setback uses some, so setbacks add little to the average send.
class LoanCredit {
 public:
  /// Call it once for each send that could be a loan.
  [[nodiscard]] bool allows_loan() {
    sends_ = std::min(sends_ + 1, most_sends);
    return sends_ > 0;
  }

  void note_taken_back() { sends_ -= 16; }
  /// The receiver had to open the allocation, or declined it.
  void note_slow_start() { sends_ -= 128; }

 private:
  /// Enough to open the buffers of a halo exchange with 26 neighbours.
  static constexpr int most_sends = 4096;

  int sends_ = most_sends;
};

}  // namespace gpurun::staging
