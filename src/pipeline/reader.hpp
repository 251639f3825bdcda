#pragma once

#include "pipeline/push.hpp"
#include "pipeline/reducer.hpp"

namespace gpurun::pipeline {

/// Empties the pipes of one receive.
class Reader {
 public:
  Reader(Participant& self, const Receive& receive, bool may_ask_for_push);

  /// The destination may be written up to `limit`. True if anything has changed.
  bool step(int64_t limit);
  [[nodiscard]] int64_t arrived() const { return std::min(position_, receive_.to.bytes); }
  [[nodiscard]] bool has_begun() const { return end_ > 0 || is_done(); }
  [[nodiscard]] bool is_done() const { return position_ == sent_; }
  /// More was sent than there is room for. The rest is dropped.
  [[nodiscard]] bool is_truncated() const { return sent_ > receive_.to.bytes; }

 private:
  struct Input {
    int writer;
    shm::Pipe* pipe = nullptr;
    /// The one that holds `position_`.
    shm::Piece* piece = nullptr;
    bool is_out_of_reach = false;
  };

  bool find_pipes();
  bool find_pieces();
  std::optional<Source> open(Input& input);
  std::optional<Source> open_on_gpu(const Input& input);
  bool start_push(int64_t end);
  bool start_copy(int64_t end);
  bool end_copy();
  void move_on();

  Participant& self_;
  const Receive& receive_;
  /// While it lasts, the copy that runs is the writer's.
  bool asks_for_push_;
  std::vector<Input> inputs_;
  /// Negative until all writers have come.
  int64_t sent_ = -1;
  int64_t position_ = 0;
  /// Beyond `position_` while a copy runs.
  int64_t end_ = 0;
  std::vector<Source> sources_;
  Done done_;
};

}  // namespace gpurun::pipeline
