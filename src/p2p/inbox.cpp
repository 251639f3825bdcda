#include "p2p/inbox.hpp"

#include <algorithm>
#include <bit>

#include "shm/prefetch.hpp"

namespace gpurun::p2p {

using shm::Envelope;
using shm::Node;
using State = shm::Descriptor::State;

void Inbox::collect() {
  collected_ = self_.announced;
  for (int member = 0; member < node_.member_count(); ++member) {
    for (int word = 0; word < Node::descriptor_slots / 64; ++word) {
      auto& announcements = self_.announcements[member][word];
      for (uint64_t bits = announcements != 0 ? announcements.exchange(0) : 0; bits != 0; bits &= bits - 1) {
        const Arrival arrival{member, &node_.member(member).descriptors[word * 64 + std::countr_zero(bits)]};
        shm::prefetch(*arrival.descriptor);
        const auto sequence = [](const Arrival& each) { return each.descriptor->sequence; };
        waiting_.insert(std::ranges::upper_bound(waiting_, arrival.descriptor->sequence, {}, sequence), arrival);
      }
    }
  }
  std::erase_if(waiting_, [](const Arrival& each) {
    State withdrawn = State::withdrawn;
    return each.descriptor->state == withdrawn &&
           each.descriptor->state.compare_exchange_strong(withdrawn, State::finished);
  });
}

std::vector<Arrival>::const_iterator Inbox::first_for(const Envelope& envelope) {
  return std::ranges::find_if(waiting(), [&](const Arrival& each) { return each.descriptor->envelope == envelope; });
}

bool Inbox::expects(const Envelope& envelope) {
  const auto first = first_for(envelope);
  return first != waiting_.cend();
}

bool Inbox::expects_only_one(const Envelope& envelope) {
  const auto next = peek(envelope);
  const auto is_alike = [&](const Arrival& each) { return each.descriptor->envelope == envelope; };
  return next && next->descriptor->all_empties_before == node_.member(next->member).empties_begun &&
         std::none_of(std::next(std::ranges::find_if(waiting_, is_alike)), waiting_.end(), is_alike);
}

std::optional<Arrival> Inbox::peek(const Envelope& envelope) {
  const auto first = first_for(envelope);
  if (first == waiting_.end() || first->descriptor->empties_before != empties_of(empties_, envelope))
    return std::nullopt;
  return *first;
}

std::optional<Arrival> Inbox::take(int member, const Envelope& envelope) {
  const auto arrival = peek(envelope);
  if (arrival) {
    waiting_.erase(std::ranges::find(waiting_, arrival->descriptor, &Arrival::descriptor));
  } else {
    count_empty(member, envelope);
  }
  return arrival;
}

void Inbox::count_empty(int member, const Envelope& envelope) {
  // A sender that has closed has announced all that it ever will.
  if (!node_.member(member).closed || expects(envelope)) ++empties_[envelope];
}

}  // namespace gpurun::p2p
