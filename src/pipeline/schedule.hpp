#pragma once

#include <atomic>
#include <climits>
#include <exception>

#include "pipeline/reader.hpp"
#include "pipeline/writer.hpp"

namespace gpurun::pipeline {

/// A plan that is being carried out. The engine moves it on, and any thread may ask how far it has come.
class Schedule {
 public:
  Schedule(shm::Node& node, shm::JoinedCall call, std::vector<int> members, int rank, Plan plan)
      : self_(node, std::move(call), std::move(members), rank), plan_(std::move(plan)) {}

  /// The program's buffers are its own again.
  [[nodiscard]] bool is_done() const { return is_done_.load(std::memory_order_acquire); }
  /// For one that is done. Throws what has made it fail.
  void check() const {
    if (failure_) std::rethrow_exception(failure_);
  }
  [[nodiscard]] bool is_truncated() const { return is_truncated_; }

  /// Holds back the rounds from `count` on, whose memory is not ready yet.
  void allow_rounds(int count) { allowed_rounds_.store(count, std::memory_order_release); }
  /// All that it receives in that round has arrived, and it needs what it sends there no more.
  [[nodiscard]] bool has_finished(int round) const { return is_done() || round < round_.load(); }

 private:
  friend class Engine;

  /// Does all that it can without waiting. True if that was anything.
  bool advance() noexcept;
  /// Its pieces have been read too.
  [[nodiscard]] bool has_ended() const { return self_.call == nullptr; }

  void set_up();
  void check_other_ranks() const;
  bool step();
  void end();

  Participant self_;
  Plan plan_;
  std::vector<Writer> writers_;
  std::vector<Reader> readers_;
  std::optional<Pusher> pusher_;
  std::atomic<int> round_ = -1;
  std::atomic<int> allowed_rounds_ = INT_MAX;
  int last_round_ = 0;
  /// Its receives wait for each other for a moment, so that one kernel does them.
  bool copies_together_ = false;
  bool has_submitted_sends_ = false;
  bool is_truncated_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> is_done_ = false;
};

}  // namespace gpurun::pipeline
