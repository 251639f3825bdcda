#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "core/copies.hpp"
#include "device/pinned_pool.hpp"
#include "rma/epochs.hpp"
#include "shm/node.hpp"

namespace gpurun::rma {

/// Elements in a rank's part of a window.
struct Target {
  int rank;
  int64_t displacement;
  int64_t count;
  const core::Layout* layout;
};

/// Copies `bytes` between any two regions of this process, and waits.
void copy_between(const core::Region& to, const core::Region& from, int64_t bytes);

/// A window whose ranks are all on this node. An origin copies by itself where it can open the target's memory, and
/// asks the target's agent otherwise. Any thread may access it.
class Window {
 public:
  /// `members` has the node's number for each rank. A dynamic window has no base. Others may come once all have made
  /// theirs.
  Window(shm::Node& node, SharedWindow& shared, std::vector<int> members, int rank, device::Address base, int64_t unit,
         bool is_dynamic);
  ~Window() { shared_.leave(node_.heap()); }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  void attach(device::Address start, int64_t bytes);
  void detach(device::Address start);
  /// Waits until the default stream has written what it holds for this rank's memory.
  void publish() { publish_unless_behind({}); }
  /// Closes the others' memory.
  void close();

  /// These two end with the next `flush`.
  void put(const core::Region& from, const Target& to, int64_t bytes) { access(from, to, bytes, true); }
  void get(const core::Region& to, const Target& from, int64_t bytes) { access(to, from, bytes, false); }
  /// The same for a reduction into the target. False unless a kernel can do it.
  bool reduce(const core::Region& from, const Target& to, int64_t bytes, device::Reduction reduction);
  void flush() { end_copies(); }
  void flush_and_publish() { publish_unless_behind(end_copies()); }
  /// Held from an accumulate's first access until its flush.
  [[nodiscard]] shm::SpinLock& accumulating(int rank) { return shared_.slots()[rank].accumulating; }

  [[nodiscard]] int size() const { return shared_.size; }

  Epochs epochs;

 private:
  /// With the target's own addresses, unless it `is_open`.
  struct Reached {
    core::Region region;
    bool is_open;
    /// The target's own, and null for host memory.
    core::Context* owners_context;
    bool is_far = false;
  };
  struct Opened {
    core::Context* context;
    device::Mapping memory;
  };

  /// Gives the events that it has recorded itself.
  std::vector<device::Event> end_copies();
  void publish_unless_behind(std::span<const device::Event> passed);
  std::span<Segment> segments_of(int rank);
  Segment segment_at(int rank, device::Address address);
  Reached reach(const Target& target, const core::Region& local, bool needs_kernel);
  std::optional<Opened> open(int rank, const Segment& segment, core::Context& context);
  bool queue_without_a_turn(const core::Region& to, const core::Region& from, int64_t bytes);
  void access(const core::Region& local, const Target& target, int64_t bytes, bool writes);

  shm::Node& node_;
  SharedWindow& shared_;
  std::vector<int> members_;
  int rank_;
  bool is_dynamic_;
  std::mutex mutex_;
  /// Those of this rank's segments on a GPU, by their starts.
  std::map<device::Address, core::Context*> own_contexts_;
  /// By rank, allocation and the segment's start.
  std::map<std::tuple<int, uint64_t, device::Address>, Opened> opened_;
  /// Host memory that the copies pass through.
  std::vector<device::HostBlock> in_transit_;
  int64_t bytes_since_flush_ = 0;
  core::Copies copies_;
  std::vector<device::Event> latest_events_;
};

}  // namespace gpurun::rma
