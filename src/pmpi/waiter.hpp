#pragma once

#include <chrono>
#include <thread>

#include "pmpi/matching.hpp"

namespace gpurun::pmpi {

/// Keeps all else going while this rank waits outside the MPI, since another may need that before it can come.
class Waiter {
 public:
  /// One round of the wait. Call it outside any Exclusive.
  void idle() {
    constexpr auto spin_time = std::chrono::microseconds(50);
    if (session.engine != nullptr) session.engine->advance();
    const auto now = std::chrono::steady_clock::now();
    if (!since_) since_ = now;
    const bool is_long = now - *since_ > spin_time;
    {
      const Exclusive exclusive;
      relieve_senders();
      runtime.tasks.advance();
      if (is_long) runtime.make_mpi_progress();
    }
    if (is_long) std::this_thread::yield();
  }

  /// The same, for a call that the program itself repeats.
  static void give_way() {
    Waiter waiter;
    waiter.since_.emplace();
    waiter.idle();
  }

 private:
  std::optional<std::chrono::steady_clock::time_point> since_;
};

}  // namespace gpurun::pmpi
