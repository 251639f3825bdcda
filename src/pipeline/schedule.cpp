#include "pipeline/schedule.hpp"

#include "device/options.hpp"

namespace gpurun::pipeline {
namespace {

bool are_short_and_independent(const Plan& plan) {
  // A longer one takes as long as its launch.
  constexpr int64_t short_copy = int64_t{2} << 20;
  return std::ranges::none_of(plan.sends, [](const Send& send) { return send.follows.has_value(); }) &&
         std::ranges::none_of(plan.receives,
                              [](const Receive& each) { return each.follows || each.to.bytes > short_copy; });
}

/// A share of the pool.
int64_t piece_bytes(int64_t pieces) {
  return std::max(static_cast<int64_t>(device::options().device_pool) / pieces / 256 * 256, int64_t{64} << 10);
}

Writer::Policy policy_for(const Plan& plan, int rank) {
  const Ranks others = ~shm::only(rank);
  Ranks readers = 0;
  int64_t all_bytes = 0;
  int64_t read_bytes = 0;
  int64_t longest = 0;
  int64_t at_once = 0;
  for (const Send& send : plan.sends) {
    readers |= send.readers & others;
    read_bytes += send.from.bytes * std::popcount(send.readers);
    longest = std::max(longest, send.from.bytes);
    if (send.readers != shm::only(rank) || !send.from.region.dense() || send.is_overwritten) {
      all_bytes += send.from.bytes;
      at_once += static_cast<int64_t>(send.round == 0);
    }
  }
  const auto is_from_others = [&](const Receive& receive) { return (receive.writers & others) != 0; };
  return {.all_bytes = all_bytes,
          // One send's share is left for other calls.
          .piece_bytes = piece_bytes(2 * (at_once + 1)),
          .lone_piece_bytes = piece_bytes(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(at_once)))),
          .completes_alone = plan.completes_alone,
          .is_message = plan.is_message,
          .is_exchange = readers != 0 && std::ranges::any_of(plan.receives, is_from_others),
          // Unless one rank sends, the others are taken to send as much as this one.
          .received_bytes = plan.fans_out ? longest : read_bytes,
          .readers = std::popcount(readers)};
}

}  // namespace

void Schedule::set_up() {
  const Writer::Policy policy = policy_for(plan_, self_.rank);
  shm::Heap& heap = self_.node.heap();
  shm::SharedCall::Slot& slot = self_.call->slots()[self_.rank];
  writers_.reserve(plan_.sends.size());
  readers_.reserve(plan_.receives.size());
  const shm::Heap::Offset pipes = heap.take(plan_.sends.size() * sizeof(shm::Pipe));
  for (const Send& send : plan_.sends) {
    last_round_ = std::max(last_round_, send.round);
    writers_.emplace_back(self_, send, heap.at<shm::Pipe>(pipes)[writers_.size()], policy);
  }
  slot.pipe_count = static_cast<int>(writers_.size());
  slot.pipes.store(pipes, std::memory_order_release);
  for (const Receive& receive : plan_.receives) {
    last_round_ = std::max(last_round_, receive.round);
    readers_.emplace_back(self_, receive, plan_.fans_out);
  }
  copies_together_ = last_round_ == 0 && !plan_.fans_out && are_short_and_independent(plan_);
  if (plan_.fans_out && !writers_.empty()) pusher_.emplace(self_);
  round_.store(0, std::memory_order_relaxed);
}

void Schedule::check_other_ranks() const {
  if (self_.call->has_failed) throw std::runtime_error("it has failed on another rank");
}

bool Schedule::step() {
  const int round = round_.load(std::memory_order_relaxed);
  if (round >= allowed_rounds_.load(std::memory_order_acquire)) {
    check_other_ranks();
    return false;
  }
  bool has_changed = false;
  bool is_released = true;
  bool is_read = true;
  for (size_t index = 0; index < writers_.size(); ++index) {
    const Send& send = plan_.sends[index];
    if (send.round != round) continue;
    Writer& writer = writers_[index];
    has_changed = writer.step(send.follows ? readers_[*send.follows].arrived() : send.from.bytes) || has_changed;
    is_released = is_released && writer.is_released();
    is_read = is_read && writer.is_read();
  }
  // Other ranks wait for these.
  if (copies_together_ && !std::exchange(has_submitted_sends_, true)) self_.submit();
  bool has_arrived = true;
  bool have_all_begun = true;
  for (size_t index = 0; index < readers_.size(); ++index) {
    const Receive& receive = plan_.receives[index];
    if (receive.round != round) continue;
    Reader& reader = readers_[index];
    has_changed = reader.step(receive.follows ? writers_[*receive.follows].copied() : INT64_MAX) || has_changed;
    has_arrived = has_arrived && reader.is_done();
    have_all_begun = have_all_begun && reader.has_begun();
  }
  if (pusher_) has_changed = pusher_->step() || has_changed;
  copies_together_ && !have_all_begun ? self_.submit_if_overdue() : self_.submit();
  // After the readers, since a writer that has failed takes its pieces away.
  check_other_ranks();
  if (!has_arrived) return has_changed;
  if (round < last_round_) {
    if (is_read) ++round_;
    return has_changed || is_read;
  }
  if (is_released && !is_done()) {
    is_truncated_ = std::ranges::any_of(readers_, &Reader::is_truncated);
    is_done_.store(true, std::memory_order_release);
  }
  if (is_read) end();
  return has_changed && !is_read;
}

bool Schedule::advance() noexcept {
  bool has_changed = false;
  try {
    if (round_ < 0 && !failure_) set_up();
    while (!failure_ && step()) has_changed = true;
  } catch (const std::exception&) {
    self_.call->has_failed = true;
    is_done() ? end() : static_cast<void>(failure_ = std::current_exception());
  }
  if (failure_ && self_.has_drained() && withdraw_push(self_)) end();
  return has_changed;
}

void Schedule::end() {
  pusher_.reset();
  writers_.clear();
  readers_.clear();
  self_.call.reset();
  is_done_.store(true, std::memory_order_release);
}

}  // namespace gpurun::pipeline
