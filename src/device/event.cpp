#include "device/event.hpp"

namespace gpurun::device {

bool Event::has_passed() const {
  if (own_) return own_->has_passed();
  if (page_ == nullptr || page_->has_reached(fence_.ticket)) return true;
  try {
    if (is_overdue()) context_->check_stream();
  } catch (const DriverError&) {
    page_->has_failed = true;
    throw;
  }
  return false;
}

void Event::wait() const {
  while (!has_passed()) {
    // The driver waits in the way that the program chose, which may be to sleep.
    if (is_overdue()) context_->wait();
  }
}

}  // namespace gpurun::device
