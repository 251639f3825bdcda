#pragma once

#include <chrono>
#include <mutex>
#include <vector>

#include "core/region.hpp"
#include "shm/descriptor.hpp"

namespace gpurun::p2p {

/// Puts off the copies of a burst of sends to their bounce buffers, so that one kernel makes them all. That is done
/// only while the program waits or tests right after its bursts. All but `copy_if_overdue` is for the outbox's caller.
class HeldCopies {
 public:
  using Clock = std::chrono::steady_clock;
  /// After this long without a send, the program has turned to something else.
  static constexpr std::chrono::microseconds usual_gap{50};

  struct Copy {
    /// It is `held`, and says where the payload goes.
    shm::Descriptor* descriptor;
    core::Region source;
    /// Gets the copy's event, if it has one.
    device::Event* written;
  };

  void set_longest_gap(Clock::duration gap) { longest_gap_ = gap; }
  /// Call it once for each nonblocking send through a bounce buffer, which it already has.
  [[nodiscard]] bool takes(const core::Region& payload);
  void add(const Copy& copy);

  [[nodiscard]] bool has_burst() const { return sends_ > 0; }
  /// Queues the copies. False if they are left to the progress thread.
  [[nodiscard]] bool end_burst();
  /// For the progress thread. It waits for the copies, which follow none of the program's later work.
  void copy_if_overdue();

 private:
  void pause();

  Clock::duration longest_gap_ = usual_gap;
  int sends_ = 0;
  Clock::time_point last_send_;
  bool expects_burst_ = false;
  int bursts_to_pause_ = 0;

  /// Guards the rest.
  std::mutex mutex_;
  std::vector<Copy> copies_;
  device::Context* context_ = nullptr;
  Clock::time_point overdue_;
};

}  // namespace gpurun::p2p
