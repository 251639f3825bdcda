#pragma once

#include "core/select.hpp"
#include "pipeline/participant.hpp"
#include "pipeline/plan.hpp"

namespace gpurun::pipeline {

/// Fills a pipe with the pieces of one send. Each piece takes the first protocol that can be had for it.
class Writer {
 public:
  /// What is alike for all of a plan's sends.
  struct Policy {
    int64_t all_bytes;
    /// For a bounce buffer, so that all sends fit the pool together. Ranks that take turns have one for each send,
    /// since they overlap nothing and each piece costs its readers a turn. Others have two.
    int64_t piece_bytes;
    int64_t lone_piece_bytes;
    bool completes_alone;
    bool is_message;
    bool is_exchange;
    int64_t received_bytes;
    /// How many other ranks read.
    int readers;
  };

  Writer(Participant& self, const Send& send, shm::Pipe& pipe, Policy policy);

  /// The source is valid up to `limit`. True if anything has changed.
  bool step(int64_t limit);
  /// How far the source may be overwritten.
  [[nodiscard]] int64_t copied() const;
  /// It needs neither the source nor this process any more.
  [[nodiscard]] bool is_released() const;
  [[nodiscard]] bool is_read() const { return next_ == send_.from.bytes && is_empty(); }

 private:
  struct Slot {
    enum class State { free, filling, published, copying_to_host } state = State::free;
    Done done;
    std::shared_ptr<const void> bounce_buffer;
    std::shared_ptr<const void> host_memory;
  };
  enum class Outcome { placed, declined, try_later };

  bool tend(Slot& slot, shm::Piece& piece);
  bool fill(Slot& slot, shm::Piece& piece);
  Outcome place_zero_copy(Slot& slot, shm::Piece& piece);
  Outcome place_in_bounce_buffer(Slot& slot, shm::Piece& piece);
  bool copy_to_host(Slot& slot, shm::Piece& piece, const Span& source);
  [[nodiscard]] bool readers_reach_the_gpu() const;
  [[nodiscard]] bool is_empty() const {
    return slots_[0].state == Slot::State::free && slots_[1].state == Slot::State::free;
  }

  Participant& self_;
  const Send& send_;
  shm::Pipe& pipe_;
  Policy policy_;
  int64_t next_ = 0;
  bool has_target_ = false;
  std::array<Slot, 2> slots_;
};

}  // namespace gpurun::pipeline
