#pragma once

#include <chrono>

#include "coll/call.hpp"
#include "shm/node.hpp"

namespace gpurun::coll {

enum class Answer : uint64_t { no, not_now, yes };

/// One member's part in deciding which of a communicator's collectives stay within the node. The first to come to a
/// call decides for all, so nobody waits. Each member makes one `pass` or `claim` for each call, and then either takes
/// part in the shared call that it is given, or calls the MPI. Before that, the members of a blocking call may ask each
/// other questions.
class Team {
 public:
  using Slot = shm::ControlBlock::Slot;
  using Question = std::atomic<uint64_t> Slot::*;
  using TimePoint = std::chrono::steady_clock::time_point;

  /// Null for all members alike, if the segment has no room.
  static std::unique_ptr<Team> enter(shm::Node& node, uint64_t context_id, int rank, int size);
  Team(shm::Node& node, shm::ControlBlock& block, int rank) : node_(node), block_(block), own_(block.slots()[rank]) {}
  ~Team() { node_.directory().leave(node_.heap(), block_); }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// For a member that would leave the call to the MPI.
  shm::JoinedCall pass() {
    own_.passed = ++call_;
    return block_.claimed < call_ ? nullptr : join_claimed();
  }
  /// The same, for a call that nobody claims unless all have answered that they would.
  void pass_unclaimed() { own_.passed.store(++call_, std::memory_order_release); }
  /// For one that would not, and knows that all members have joined the node.
  shm::JoinedCall claim(bool spans_gpus);
  /// For a call that has begun across nodes, and that all members therefore claim. It cannot fail.
  shm::JoinedCall claim_agreed();
  /// Before a `claim` that must succeed or fail whoever comes first: waits until all would claim, or one has passed.
  void wait_for_all(Idle idle);
  /// For a call that the MPI has rejected, and that the other members may not have made.
  void take_back() {
    const bool have_all_made_it = std::max<uint64_t>(own_.ready, own_.finished) / answers_a_call == call_;
    if (!have_all_made_it) own_.passed = --call_;
  }

  void answer(Question question, Answer given) {
    (own_.*question).store((call_ + 1) * answers_a_call + static_cast<uint64_t>(given), std::memory_order_release);
  }
  /// It is no if the call has gone another way, or at the deadline.
  Answer answer_of(int rank, Question question, Idle idle, TimePoint deadline = TimePoint::max());
  /// Gives this member's answer, and waits for all the others'.
  Answer least_answer(Question question, Answer own, Idle idle);
  /// In place of `pass` or `claim`, for a call that all members have ended with their answers.
  void count_as_done() { ++call_; }
  /// Null if the segment has no room. The others may read it from this member's yes until their own last answer.
  shm::BufferDescriptor* own_buffers();
  [[nodiscard]] const shm::BufferDescriptor& buffers_of(int rank) const {
    return node_.heap().get<shm::BufferDescriptor>(block_.slots()[rank].buffers);
  }
  template <class Test>
  [[nodiscard]] bool any_buffers(Test test) const {
    for (int rank = 0; rank < block_.size; ++rank) {
      if (test(buffers_of(rank))) return true;
    }
    return false;
  }

  /// Returns once all have come. False for all if one of them does not poll: it is then the MPI's.
  bool barrier(bool polls, Idle idle);

 private:
  static constexpr uint64_t answers_a_call = 4;

  shm::JoinedCall join_claimed();
  shm::JoinedCall join_listed();
  shm::JoinedCall list(bool spans_gpus);

  shm::Node& node_;
  shm::ControlBlock& block_;
  Slot& own_;
  uint64_t call_ = 0;
  uint64_t barriers_ = 0;
};

}  // namespace gpurun::coll
