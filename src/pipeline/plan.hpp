#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/region.hpp"
#include "device/reduction.hpp"
#include "shm/shared_call.hpp"

/// Moves data among ranks of one node, in pieces and without the MPI. It can serve any memory, so a call that has begun
/// here also ends here.
namespace gpurun::pipeline {

using shm::Ranks;

/// Some of a region's bytes, in packed order.
struct Span {
  Span(const core::Region& whole) : region(whole), bytes(whole.bytes()) {}

  [[nodiscard]] Span part(int64_t begin, int64_t end) const {
    Span part = *this;
    part.first += std::min(begin, bytes);
    part.bytes = std::min(end, bytes) - std::min(begin, bytes);
    return part;
  }

  core::Region region;
  int64_t first = 0;
  int64_t bytes;
};

struct Send {
  Span from;
  Ranks readers;
  /// Tells apart those to the same reader.
  int64_t tag = 0;
  /// A rank begins a round once all that it has sent and received in the one before has arrived.
  int round = 0;
  /// The receive that brings its bytes.
  std::optional<int> follows = {};
  /// The call writes to its memory, so the readers get a copy.
  bool is_overwritten = false;
};

struct Receive {
  Span to;
  Ranks writers;
  int64_t tag = 0;
  int round = 0;
  /// The send whose bytes it overwrites.
  std::optional<int> follows = {};
  /// Without one, there is one writer.
  std::optional<device::Reduction> reduction = {};
};

/// One rank's part in a call.
struct Plan {
  std::vector<Send> sends;
  std::vector<Receive> receives;
  /// Its sends go through host memory, and so do not wait for their readers.
  bool completes_alone = false;
  /// One rank sends, and each other has one receive.
  bool fans_out = false;
  /// Its one reader may take other messages first.
  bool is_message = false;
  /// What the regions need, such as their layouts.
  std::vector<std::shared_ptr<const void>> owners;
};

}  // namespace gpurun::pipeline
