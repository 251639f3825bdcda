#pragma once

#include <unordered_map>

#include "staging/node.hpp"

namespace gpurun::staging {

/// What a message is matched by. Messages with equal envelopes arrive in the order in which they were sent.
struct Envelope {
  /// The communicator's name, which all its members agree on.
  uint64_t channel;
  /// The other side's rank in it.
  int rank;
  int tag;

  bool operator==(const Envelope&) const = default;

  struct Hash {
    size_t operator()(const Envelope& envelope) const {
      return mix(envelope.channel,
                 uint64_t{static_cast<uint32_t>(envelope.rank)} << 32 | static_cast<uint32_t>(envelope.tag));
    }
  };
};

/// Both sides count the really empty messages of each envelope, which tells them apart from markers.
using EmptyCounts = std::unordered_map<Envelope, uint64_t, Envelope::Hash>;

inline uint64_t empties_of(const EmptyCounts& counts, const Envelope& envelope) {
  const auto found = counts.find(envelope);
  return found != counts.end() ? found->second : 0;
}

}  // namespace gpurun::staging
