#pragma once

#include <chrono>
#include <map>

#include "core/copies.hpp"
#include "shm/node.hpp"

namespace gpurun::pipeline {

using core::Context;

/// The end of some copies.
class Done {
 public:
  /// Nothing until the copies have been submitted.
  using Events = std::optional<std::vector<device::Event>>;

  Done() = default;
  explicit Done(std::shared_ptr<const Events> events) : events_(std::move(events)) {}

  /// Throws DriverError.
  [[nodiscard]] bool has_passed() const {
    if (!events_) return true;
    const Events& events = *events_;
    return events && std::ranges::all_of(*events, &device::Event::has_passed);
  }

 private:
  std::shared_ptr<const Events> events_;
};

/// What a rank's writers and readers share in one call.
class Participant {
 public:
  /// `members` has the node's number for each rank.
  Participant(shm::Node& joined, shm::JoinedCall shared, std::vector<int> members, int own_rank)
      : node(joined), call(std::move(shared)), member_of(std::move(members)), rank(own_rank) {}

  /// The copies of this step, which start together.
  core::Copies& copies() { return copies_ ? *copies_ : copies_.emplace(); }
  /// Passes when they have ended.
  Done after_copies();
  void submit();
  /// The same, once they have waited for a while for others that the same kernel could do.
  void submit_if_overdue();
  /// After a failure: forgets this step, and says whether all that was submitted has ended.
  bool has_drained() noexcept;

  /// Whether it pays for `readers` to open an allocation. One answer holds for the whole call, since a call that went
  /// half each way would be slower than either.
  bool admits(device::Export& place, int64_t bytes, int readers, const Context& context);
  /// Passes when others may read the program's `memory`.
  Done after_default_stream(const Context& context, device::Address memory);
  /// A copy from or to pageable memory returns only once it is done, so it should start when this has become true.
  bool is_stream_clear(const Context& context);

  shm::Node& node;
  shm::JoinedCall call;
  std::vector<int> member_of;
  int rank;
  /// The program waits for the call, and so adds nothing to the default stream meanwhile.
  bool is_waited_for = false;

 private:
  std::optional<core::Copies> copies_;
  std::shared_ptr<Done::Events> events_;
  std::optional<std::chrono::steady_clock::time_point> held_since_;
  std::map<const Context*, device::Event> latest_;
  std::map<const Context*, Done> default_streams_;
  std::map<const Context*, device::Event> cleared_;
  /// Allocations, by their ids.
  std::vector<unsigned long long> declined_;
};

}  // namespace gpurun::pipeline
