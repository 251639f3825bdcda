#include "pipeline/engine.hpp"

#include <pthread.h>

#include <utility>

#include "base/signals_blocked.hpp"

namespace gpurun::pipeline {

using namespace std::chrono_literals;

Engine::~Engine() {
  std::unique_lock lock(mutex_);
  is_ending_ = true;
  lock.unlock();
  wakeup_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Engine::start(const std::shared_ptr<Schedule>& schedule, bool is_waited_for) {
  const std::scoped_lock lock(mutex_);
  schedule->self_.is_waited_for = is_waited_for;
  schedule->advance();
  if (schedule->has_ended()) return;
  schedules_.push_back(schedule);
  has_schedules_ = is_attended_ = true;
  if (is_waited_for) return;
  if (!thread_.joinable()) {
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { serve(); });
  }
  if (std::exchange(is_asleep_, false)) wakeup_.notify_one();
}

void Engine::advance_for_program() {
  is_attended_.store(true, std::memory_order_relaxed);
  std::vector<std::shared_ptr<Schedule>> ended;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  advance_all();
  ended.swap(ended_);
  has_schedules_.store(!schedules_.empty(), std::memory_order_relaxed);
}

bool Engine::advance_all() {
  bool has_changed = false;
  std::erase_if(schedules_, [&](const std::shared_ptr<Schedule>& schedule) {
    has_changed = schedule->advance() || has_changed;
    if (schedule->has_ended()) ended_.push_back(schedule);
    return schedule->has_ended();
  });
  return has_changed;
}

void Engine::serve() {
  // Waking it would cost each call a few microseconds, so it stays up for a while.
  constexpr auto stays_up = 20ms;
  constexpr auto tick = 200us;
  pthread_setname_np(pthread_self(), "gpurun-pipeline");
  std::unique_lock lock(mutex_);
  auto last_work = std::chrono::steady_clock::now();
  auto last_change = last_work - tick;
  while (!is_ending_) {
    const auto now = std::chrono::steady_clock::now();
    const bool is_attended = is_attended_.exchange(false);
    const bool has_work = !std::ranges::all_of(schedules_, &Schedule::is_done);
    if (has_work || is_attended) last_work = now;
    if (has_work && !is_attended && advance_all()) last_change = now;
    if (now - last_work > stays_up) {
      is_asleep_ = true;
      wakeup_.wait(lock);
      continue;
    }
    lock.unlock();
    // Without the lock, so that it holds up no call of the program's.
    if (has_work && !is_attended && now - last_change < tick) {
      std::this_thread::yield();
    } else {
      do std::this_thread::sleep_for(tick);
      while (is_attended_.exchange(false));
    }
    lock.lock();
  }
}

}  // namespace gpurun::pipeline
