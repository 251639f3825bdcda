#include "pipeline/participant.hpp"

#include "device/finish_flag.hpp"

namespace gpurun::pipeline {

using Events = Done::Events;

Done Participant::after_copies() {
  if (!events_) events_ = std::make_shared<Events>();
  return Done(events_);
}

void Participant::submit() {
  const auto events = std::move(events_);
  held_since_.reset();
  std::vector submitted = copies_ ? copies_->submit() : std::vector<device::Event>();
  copies_.reset();
  for (const device::Event& event : submitted) latest_[event.context()] = event;
  if (events) *events = std::move(submitted);
}

void Participant::submit_if_overdue() {
  using namespace std::chrono_literals;
  if (!copies_) return submit();
  // A second kernel would wait for a second turn, and each other rank may need one before its data is there.
  const auto patience = copies_->need_a_turn() ? call->size * 200us : 15us;
  const auto now = std::chrono::steady_clock::now();
  if (!held_since_) held_since_ = now;
  if (now - *held_since_ > patience) submit();
}

bool Participant::has_drained() noexcept {
  copies_.reset();
  try {
    return std::ranges::all_of(latest_, [](const auto& entry) { return entry.second.has_passed(); });
  } catch (const std::exception&) {
    return true;
  }
}

bool Participant::admits(device::Export& place, int64_t bytes, int readers, const Context& context) {
  if (std::ranges::count(declined_, place.allocation_id) != 0) return false;
  if (node.ipc_cache.admit_if_it_pays(place, bytes, context, readers)) return true;
  declined_.push_back(place.allocation_id);
  return false;
}

Done Participant::after_default_stream(const Context& context, device::Address memory) {
  if (!default_streams_.contains(&context)) {
    const device::Event idle = device::FinishFlag::of(context).record_default_stream(memory);
    default_streams_[&context] = Done(std::make_shared<Events>(std::vector{idle}));
  }
  return default_streams_[&context];
}

bool Participant::is_stream_clear(const Context& context) {
  if (!cleared_.contains(&context)) {
    const bool has_event = is_waited_for && latest_.contains(&context);
    cleared_[&context] = has_event ? latest_[&context] : device::FinishFlag::of(context).record();
  }
  return cleared_[&context].has_passed();
}

}  // namespace gpurun::pipeline
