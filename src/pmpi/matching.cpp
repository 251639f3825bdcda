#include "pmpi/matching.hpp"

#include <chrono>

#include "p2p/delivery.hpp"
#include "pmpi/stages.hpp"

namespace gpurun::pmpi {
namespace {

using shm::Envelope;

/// The node's number for the sender of a message that may be a match message; otherwise negative.
int sender_if_empty(Communicator& named, const MPI_Status& status) {
  return bytes_in(status) == 0 ? named.member_of(status.MPI_SOURCE) : -1;
}

// Match messages pair with descriptors in the order of matching, which is that of posting. An earlier receive that
// would have taken this message has matched some other one, and so will complete.
bool identify_earlier(const Envelope& envelope, uint64_t sequence) {
  for (;;) {
    Operation* first = runtime.posted.first_that_fits(envelope);
    if (first == nullptr || first->sequence >= sequence) return true;
    if (!poll_outcome(*first) || !identify(*first)) return false;
  }
}

/// What a message from another node stands for, to a receive with this place in the order of posting. Null for a plain
/// message, and nothing while that is not known.
std::optional<std::shared_ptr<IncomingPieces>> pieces_behind(Communicator& named, const MPI_Status& status,
                                                             uint64_t sequence) {
  Channel& channel = runtime.channel;
  const Envelope envelope{named.context_id(), status.MPI_SOURCE, status.MPI_TAG};
  if (!channel.first_unclaimed(envelope) || bytes_in(status) != 0) return nullptr;
  channel.read();
  if (!identify_earlier(envelope, sequence)) return std::nullopt;
  auto first = channel.first_unclaimed(envelope);
  if (first && !first->is_confirmed) return std::nullopt;
  return first;
}

void claim(Operation& receive, const Payload& payload) {
  if (receive.role == Operation::Role::probe) receive.claimed = payload;
  if (receive.role == Operation::Role::receive) deliver(receive, payload);
}

/// False if the first receive that fits is not ready for that.
bool identify_first(const Envelope& envelope) {
  Operation* receive = runtime.posted.first_that_fits(envelope);
  return receive != nullptr && poll_outcome(*receive) && identify(*receive);
}

bool takes_turns() {
  const device::Context* context = device::Context::current();
  return context != nullptr && shm::Node::time_sliced(*context);
}

/// Gives the bytes of the long payloads that it has found on their senders' GPUs.
int64_t identify_waiting() {
  p2p::Inbox& inbox = session.bypass->inbox;
  int64_t on_gpus = 0;
  // Copies of this size take longer than a launch, so they run while the others are identified.
  int64_t worth_starting = int64_t{8} << 20;
  // Identifying takes arrivals out of the list. One that is passed over for that has its turn next time.
  for (size_t index = 0; index < inbox.waiting().size();) {
    const shm::Descriptor& descriptor = *inbox.waiting()[index].descriptor;
    const int64_t bytes = descriptor.bytes;
    const bool counts = bytes > core::sent_eagerly && descriptor.state != shm::Descriptor::State::in_eager_pool;
    if (!identify_first(descriptor.envelope)) {
      ++index;
    } else if (counts) {
      on_gpus += bytes;
    }
    if (on_gpus < worth_starting) continue;
    if (!takes_turns()) runtime.tasks.advance();
    worth_starting = 3 * on_gpus;
  }
  return on_gpus;
}

// Where ranks take turns on a GPU, a second kernel for the same burst would wait for a second turn.
void gather_rest_of_burst() {
  using Clock = std::chrono::steady_clock;
  constexpr auto longest_gap = std::chrono::microseconds(4);
  for (auto last = Clock::now(); !runtime.posted.empty() && Clock::now() - last < longest_gap;) {
    if (identify_waiting() > 0) last = Clock::now();
  }
}

}  // namespace

bool identify(Operation& receive) {
  const auto& [status, failed] = receive.outcome.value();
  // MPICH's probes leave the flag as they find it, and programs do not clear their statuses.
  const bool has_message = !failed && (receive.role == Operation::Role::probe || !was_cancelled(status));
  const int member = has_message ? sender_if_empty(*receive.named, status) : -1;
  if (member >= 0) {
    p2p::Inbox& inbox = session.bypass->inbox;
    const Envelope envelope{receive.named->context_id(), status.MPI_SOURCE, status.MPI_TAG};
    const auto is_in_order = [&] {
      return inbox.expects_only_one(envelope) || identify_earlier(envelope, receive.sequence);
    };
    const bool is_expected = inbox.expects(envelope);
    if (is_expected && !is_in_order()) return false;
    // A descriptor that comes from now on is for a later message.
    if (!is_expected) inbox.count_empty(member, envelope);
    const auto arrival = is_expected ? inbox.take(member, envelope) : std::nullopt;
    if (arrival) claim(receive, *arrival);
  } else if (has_message && runtime.channel.has_accepted()) {
    const auto pieces = pieces_behind(*receive.named, status, receive.sequence);
    if (!pieces) return false;
    if (*pieces) {
      (*pieces)->is_claimed = true;
      claim(receive, *pieces);
    }
  }
  runtime.posted.remove(receive);
  return true;
}

int64_t size_of(const Payload& payload) {
  const auto* arrival = std::get_if<p2p::Arrival>(&payload);
  return arrival != nullptr ? arrival->descriptor->bytes : std::get<std::shared_ptr<IncomingPieces>>(payload)->bytes();
}

void deliver(Operation& receive, const Payload& payload) {
  static const auto& no_bytes = *new core::Layout(core::Layout::of_bytes(1));
  const int64_t sent = size_of(payload);
  Located place{nullptr, {0, 0, &no_bytes}};
  try {
    const bool is_known = receive.buffers && !receive.persistent;
    place = is_known ? receive.buffers->first_place() : locate(receive.message.elements(), MPI_COMM_NULL);
    if (sent > place.region.bytes()) receive.error = MPI_ERR_TRUNCATE;
  } catch (const std::exception& failure) {
    // The task still has to release the sender.
    receive.error = explain_failure("a receive", failure);
  }
  receive.delivered = std::min(sent, place.region.bytes());
  if (const auto* arrival = std::get_if<p2p::Arrival>(&payload)) {
    receive.task = std::make_shared<p2p::Delivery>(*session.node, *session.engine, *arrival, place.region, place.type);
  } else {
    const auto& pieces = std::get<std::shared_ptr<IncomingPieces>>(payload);
    pieces->deliver_to(place);
    receive.task = pieces;
  }
  runtime.tasks.add(receive.task);
}

bool describe_probed(Communicator& named, MPI_Status& status) {
  p2p::Inbox& inbox = session.bypass->inbox;
  const Envelope envelope{named.context_id(), status.MPI_SOURCE, status.MPI_TAG};
  if (sender_if_empty(named, status) < 0) {
    const auto pieces = pieces_behind(named, status, UINT64_MAX);
    if (pieces && *pieces) set_bytes(status, (*pieces)->bytes());
    return pieces.has_value();
  }
  if (!inbox.expects(envelope)) return true;
  if (!inbox.expects_only_one(envelope) && !identify_earlier(envelope, UINT64_MAX)) return false;
  if (const auto arrival = inbox.peek(envelope)) set_bytes(status, arrival->descriptor->bytes);
  return true;
}

void relieve_senders() {
  if (session.bypass == nullptr) return;
  session.bypass->outbox.end_burst();
  if (runtime.posted.empty()) return;
  if (identify_waiting() > 0 && !runtime.posted.empty() && takes_turns()) gather_rest_of_burst();
  if (!runtime.channel.has_accepted()) return;
  for (const Envelope& envelope : runtime.channel.unclaimed()) identify_first(envelope);
}

}  // namespace gpurun::pmpi
