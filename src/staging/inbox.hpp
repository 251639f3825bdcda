#pragma once

#include <map>
#include <vector>

#include "staging/copies.hpp"
#include "staging/envelope.hpp"

namespace gpurun::staging {

/// An offer, and the member that made it.
struct Arrival {
  int member;
  Offer* offer;
};

/// The offers made to this rank whose markers have not been matched. One thread calls it at a time.
class Inbox {
 public:
  explicit Inbox(Node& node) : node_(node), self_(node.member(node.self())) {}

  /// In the order in which each sender made them.
  const std::vector<Arrival>& waiting() {
    if (self_.announced != collected_) collect();
    return waiting_;
  }

  [[nodiscard]] bool expects_marker(int member, const Envelope& envelope);
  /// The offer that the next empty message with this envelope stands for, if it is a marker.
  [[nodiscard]] std::optional<Arrival> peek(int member, const Envelope& envelope);
  /// The same, for a message that has been matched. Where a marker is expected, call it in the order of matching.
  std::optional<Arrival> take(int member, const Envelope& envelope);

  /// For a matched empty message where no marker is expected.
  void count_empty(int member, const Envelope& envelope);

  /// The arena of `member`, pinned if the limit allows.
  const std::byte* arena_of(int member, const Context* context);
  [[nodiscard]] Node& node() const { return node_; }

 private:
  struct Arena {
    SharedFile::Mapping mapping;
    bool pinning_tried = false;
  };

  void collect();
  std::vector<Arrival>::const_iterator first_for(int member, const Envelope& envelope);

  Node& node_;
  Node::Member& self_;
  uint64_t collected_ = 0;
  std::vector<Arrival> waiting_;
  EmptyCounts empties_;
  std::map<int, Arena> arenas_;
};

/// Copies payloads to their receive buffers, all at once, and then tells their senders.
class Deliveries {
 public:
  /// Queues the copy of as much of the payload as `region` holds.
  void add(Inbox& inbox, Arrival arrival, const Region& region);
  /// For other copies that are to end at the same time.
  Copies& copies() { return copies_; }
  void finish();
  ~Deliveries();

 private:
  struct Delivery {
    Offer* offer;
    device::Imports::Mapping source;
  };

  /// False if the payload is to come through host memory after all.
  bool pull(Node& node, Arrival arrival, const Region& region, int64_t bytes);
  bool open(Node& node, Arrival arrival, Context& context);
  void release_senders();

  std::vector<Delivery> queued_;
  Copies copies_;
};

}  // namespace gpurun::staging
