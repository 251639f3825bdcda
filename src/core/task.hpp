#pragma once

#include <exception>
#include <span>

#include "core/copies.hpp"
#include "device/finish_flag.hpp"

namespace gpurun::core {

/// Copies that `Progress` sees to their end. No step of a task waits for another rank.
class Task {
 public:
  Task() = default;
  virtual ~Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  [[nodiscard]] bool is_done() const { return is_done_; }
  /// Null if all went well.
  [[nodiscard]] const std::exception_ptr& failure() const { return failure_; }

 protected:
  /// A copy from or to pageable memory returns only once it is done, so it should start when this has become true.
  bool is_stream_clear(const Context& context) {
    if (!cleared_) cleared_ = device::FinishFlag::of(context).record();
    return cleared_->has_passed();
  }

 private:
  friend class Progress;

  /// Queues the copies. False if that is not possible yet; an exception ends the task.
  virtual bool start(Copies& copies) = 0;
  /// For one that has started: whether another process waits for its events.
  [[nodiscard]] virtual bool is_watched() const { return false; }
  /// Follows each `start` that was not false, also after a failure. The copies end with these events.
  virtual void release(std::span<const device::Event> /*events*/) noexcept {}
  /// Follows `release`, once they have ended.
  virtual void finish() noexcept {}

  std::optional<device::Event> cleared_;
  bool is_done_ = false;
  std::exception_ptr failure_;
};

}  // namespace gpurun::core
