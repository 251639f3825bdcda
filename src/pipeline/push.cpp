#include "pipeline/push.hpp"

#include "core/traffic.hpp"
#include "device/options.hpp"

namespace gpurun::pipeline {

using State = shm::Push::State;

std::optional<device::Export> expose_for_push(Participant& self, const shm::Pipe& pipe, const shm::Piece& piece,
                                              const Span& to) {
  const Context* context = to.region.context;
  const bool suits = piece.context != nullptr && context != nullptr && shm::Node::time_sliced(*context) &&
                     pipe.target.gpu == context->uuid() && to.region.dense() && device::options().ipc &&
                     !self.call->each_does_own_share;
  if (!suits) return std::nullopt;
  return device::export_memory(to.region.lowest() + to.first, to.bytes, *context, [&](device::Export& place) {
    return self.node.ipc_cache.admit_if_it_pays(place, to.bytes, *to.region.context);
  });
}

bool withdraw_push(Participant& self) noexcept {
  State found = State::wanted;
  return self.call->slots()[self.rank].push.state.compare_exchange_strong(found, State::none) ||
         found != State::running;
}

Pusher::~Pusher() {
  while (!running_.empty()) end(running_.begin(), State::declined);
}

bool Pusher::step() {
  bool has_changed = false;
  for (; !running_.empty() && running_.front().done.has_passed(); has_changed = true)
    end(running_.begin(), State::done);
  for (int reader = 0; reader < self_.call->size; ++reader) {
    shm::Push& push = self_.call->slots()[reader].push;
    State wanted = State::wanted;
    if (push.state != wanted || !push.state.compare_exchange_strong(wanted, State::running)) continue;
    start(reader, push);
    has_changed = true;
  }
  return has_changed;
}

void Pusher::start(int reader, shm::Push& push) {
  const auto copy = running_.insert(running_.end(), {push});
  try {
    copy->destination = self_.node.ipc_cache.open(self_.member_of[reader], push.to, *push.context);
  } catch (const device::DriverError&) {
    return end(copy, State::declined);
  }
  const core::Region to = core::stretch(device::address_of(copy->destination), push.bytes, push.context);
  self_.copies().unpack(to, {push.from, push.context}, push.bytes);
  copy->done = self_.after_copies();
  core::traffic::add(core::traffic::Path::ipc, push.bytes);
}

// What no cache keeps is closed before its owner can free it.
void Pusher::end(std::list<Running>::iterator copy, State outcome) {
  shm::Push& push = copy->push;
  running_.erase(copy);
  push.state = outcome;
}

}  // namespace gpurun::pipeline
