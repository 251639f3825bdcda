#pragma once

#include <vector>

#include "pmpi/mpi.hpp"

namespace gpurun::pmpi {

/// A vote among a communicator's ranks that runs on the channel, and so has no place among the program's collectives.
/// Use it within a Nested, and outside any Exclusive.
class ChannelVote {
 public:
  /// The communicator may be freed afterwards.
  explicit ChannelVote(MPI_Comm comm);

  /// All its ranks call it together, and hold no other meanwhile.
  [[nodiscard]] bool is_true_on_all(bool own) const;

 private:
  /// World ranks.
  struct Round {
    int to;
    int from;
  };

  std::vector<Round> rounds_;
};

}  // namespace gpurun::pmpi
