#include "core/progress.hpp"

#include <algorithm>

namespace gpurun::core {

void Progress::Group::fail() const {
  for (const auto& task : tasks) {
    if (!task->failure_) task->failure_ = std::current_exception();
  }
}

void Progress::start_waiting() {
  Copies copies;
  Group group;
  std::erase_if(waiting_, [&](const std::shared_ptr<Task>& task) {
    try {
      if (!task->start(copies)) return false;
    } catch (const std::exception&) {
      task->failure_ = std::current_exception();
    }
    group.tasks.push_back(task);
    return true;
  });
  if (group.tasks.empty()) return;
  try {
    const bool is_watched = std::ranges::any_of(group.tasks, &Task::is_watched);
    group.events = copies.submit(is_watched ? device::Watchers::node : device::Watchers::this_process);
  } catch (const std::exception&) {
    group.fail();
  }
  for (const auto& task : group.tasks) task->release(group.events);
  running_.push_back(std::move(group));
}

void Progress::poll_running() {
  std::erase_if(running_, [](const Group& group) {
    try {
      if (!std::ranges::all_of(group.events, &device::Event::has_passed)) return false;
    } catch (const std::exception&) {
      group.fail();
    }
    for (const auto& task : group.tasks) {
      task->finish();
      task->is_done_ = true;
    }
    return true;
  });
}

}  // namespace gpurun::core
