#include "coll/team.hpp"

#include <algorithm>

#include "device/options.hpp"

namespace gpurun::coll {

using shm::SharedCall;

std::unique_ptr<Team> Team::enter(shm::Node& node, uint64_t context_id, int rank, int size) {
  shm::ControlBlock* block = node.directory().enter(node.heap(), context_id, size);
  return block != nullptr ? std::make_unique<Team>(node, *block, rank) : nullptr;
}

shm::JoinedCall Team::join_claimed() {
  const std::scoped_lock lock(block_.lock);
  return join_listed();
}

shm::JoinedCall Team::join_listed() {
  shm::Heap& heap = node_.heap();
  auto* call = heap.at<SharedCall>(block_.last_call);
  if (call == nullptr || call->number < call_) return nullptr;
  call = heap.at<SharedCall>(block_.first_call);
  while (call->number < call_) call = heap.at<SharedCall>(call->next);
  if (call->number != call_) return nullptr;
  // All come to the calls in order, so this one is the first.
  if (--call->yet_to_come == 0) {
    block_.first_call = call->next;
    if (--block_.open_calls == 0) block_.last_call = 0;
  }
  return {call, {&heap}};
}

shm::JoinedCall Team::claim(bool spans_gpus) {
  // Beyond this, a root that runs ahead is left to the MPI's flow control.
  constexpr int most_open_calls = 1024;
  ++call_;
  const std::scoped_lock lock(block_.lock);
  if (auto listed = join_listed()) return listed;
  // This comes before the look at the others, and a member that passes does the reverse. So one sees the other.
  if (block_.claimed < call_) block_.claimed = call_;
  const auto has_passed = [&](const shm::ControlBlock::Slot& slot) { return slot.passed >= call_; };
  if (std::ranges::any_of(block_.slots(), has_passed) || block_.open_calls == most_open_calls ||
      !node_.heap().has_room()) {
    own_.passed = call_;
    return nullptr;
  }
  return list(spans_gpus);
}

shm::JoinedCall Team::claim_agreed() {
  ++call_;
  const std::scoped_lock lock(block_.lock);
  if (auto listed = join_listed()) return listed;
  return list(true);
}

shm::JoinedCall Team::list(bool spans_gpus) {
  shm::Heap& heap = node_.heap();
  SharedCall& call = SharedCall::make(heap, block_.size);
  call.number = call_;
  call.each_does_own_share = device::options().own_share;
  call.spans_gpus = spans_gpus || call.each_does_own_share;
  (block_.open_calls++ == 0 ? block_.first_call : heap.at<SharedCall>(block_.last_call)->next) = heap.offset_of(&call);
  block_.last_call = heap.offset_of(&call);
  return join_listed();
}

void Team::wait_for_all(Idle idle) {
  answer(&Slot::willing, Answer::no);
  for (int rank = 0; rank < block_.size; ++rank) {
    answer_of(rank, &Slot::willing, idle);
    if (block_.slots()[rank].passed > call_) return;
  }
}

Answer Team::answer_of(int rank, Question question, Idle idle, TimePoint deadline) {
  const Slot& slot = block_.slots()[rank];
  const uint64_t call = call_ + 1;
  for (;; idle()) {
    // Read first, since a member answers before it goes on. One that has finished may have gone on to the next call.
    const bool has_gone_on = question != &Slot::finished && (slot.passed >= call || block_.claimed >= call);
    const uint64_t seen = (slot.*question).load(std::memory_order_acquire);
    if (seen / answers_a_call == call) return static_cast<Answer>(seen % answers_a_call);
    if (seen / answers_a_call > call || has_gone_on) return Answer::no;
    if (deadline != TimePoint::max() && std::chrono::steady_clock::now() > deadline) return Answer::no;
  }
}

Answer Team::least_answer(Question question, Answer own, Idle idle) {
  answer(question, own);
  for (int rank = 0; rank < block_.size; ++rank) own = std::min(own, answer_of(rank, question, idle));
  return own;
}

shm::BufferDescriptor* Team::own_buffers() {
  shm::Heap& heap = node_.heap();
  if (own_.buffers == 0 && heap.has_room()) own_.buffers = heap.take(sizeof(shm::BufferDescriptor));
  return heap.at<shm::BufferDescriptor>(own_.buffers);
}

bool Team::barrier(bool polls, Idle idle) {
  const uint64_t left_to_mpi = 2 * ++barriers_;
  own_.barrier.store(left_to_mpi + static_cast<int>(polls), std::memory_order_release);
  if (!polls) return false;
  // One that is beyond this barrier has polled, since the MPI's does not end without this member.
  return std::ranges::none_of(block_.slots(), [&](const Slot& slot) {
    while (slot.barrier.load(std::memory_order_acquire) < left_to_mpi) idle();
    return slot.barrier == left_to_mpi;
  });
}

}  // namespace gpurun::coll
