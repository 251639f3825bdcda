#include "pmpi/far_sends.hpp"

#include "core/traffic.hpp"
#include "pmpi/all_ranks.hpp"
#include "pmpi/matching.hpp"
#include "pmpi/outgoing_pieces.hpp"
#include "pmpi/own_request.hpp"
#include "pmpi/sends.hpp"

namespace gpurun::pmpi {
namespace {

/// A send from its offer until the MPI has all its pieces, or until it is withdrawn.
class FarSend {
 public:
  /// Within an Exclusive. Nothing for a message that must go whole.
  static std::optional<FarSend> offer(SendMode mode, const Message& message, Communicator* named, int64_t bytes) {
    Channel& channel = runtime.channel;
    if (mode == SendMode::buffered || !channel.takes(bytes) || named == nullptr || named->handle() == MPI_COMM_NULL)
      return std::nullopt;
    const bool is_valid = message.rank >= 0 && message.rank < named->learn_size() && message.tag >= 0 &&
                          message.tag <= session.bypass->highest_tag;
    if (!is_valid || named->member_of(message.rank) >= 0 ||
        channel.has_had_empty({named->context_id(), message.rank, message.tag}))
      return std::nullopt;
    const int peer = named->world_rank_of(message.rank);
    const auto offered = channel.offer(peer, {named->context_id(), named->own_rank(), message.tag}, bytes);
    if (!offered) return std::nullopt;
    return FarSend(mode, message, *named, peer, *offered);
  }

  /// Outside any Exclusive. `stage` gives room for the whole message, or null if a few buffers are to be used in turn.
  /// Gives the pieces, and their match message's request. Null if it was withdrawn: that room is then filled.
  std::shared_ptr<OutgoingPieces> run(const Located& payload, FunctionRef<std::shared_ptr<HostBuffers>()> stage,
                                      MPI_Request* match_message) {
    core::slow_paths::blame(why_far());
    try {
      take_memory(payload, stage());
    } catch (...) {
      const Exclusive exclusive;
      runtime.channel.conclude(peer_, false);
      throw;
    }
    if (holds_whole_) core::slow_paths::note_copy(offered_.bytes);
    for (bool has_ended = false; !has_ended;) {
      pieces_->copy();
      const Exclusive exclusive;
      runtime.channel.read();
      runtime.channel.accept_offers();
      relieve_senders();
      runtime.advance();
      if (state_ == State::offered) decide(match_message);
      has_ended =
          state_ == State::confirmed ? pieces_->send(runtime.channel.comm(), peer_) : state_ == State::withdrawn;
      // A call with a few buffers goes on polling, so what this rank is receiving may keep to a few as well.
      if (has_ended && (holds_whole_ || state_ == State::withdrawn)) runtime.channel.post_all();
    }
    if (state_ == State::withdrawn) pieces_->check();
    if (state_ == State::withdrawn && !holds_whole_) return nullptr;
    if (!holds_whole_) core::slow_paths::note_copy(offered_.bytes);
    using core::traffic::Path;
    core::traffic::add(Path::staged, offered_.bytes);
    core::traffic::add(state_ == State::confirmed ? Path::far_pipelined : Path::far_staged, offered_.bytes);
    return state_ == State::confirmed ? std::move(pieces_) : nullptr;
  }

 private:
  enum class State { offered, confirmed, withdrawn };
  using Clock = std::chrono::steady_clock;

  FarSend(SendMode mode, const Message& message, Communicator& named, int peer, const Pieces& offered)
      : mode_(mode), message_(message), named_(named), peer_(peer), offered_(offered) {}

  void take_memory(const Located& payload, const std::shared_ptr<HostBuffers>& whole) {
    holds_whole_ = whole != nullptr;
    if (holds_whole_) {
      pieces_ = std::make_shared<OutgoingPieces>(offered_, payload, whole->first_stand_in(), offered_.count(), whole);
      return;
    }
    const std::shared_ptr<std::byte> window =
        device::PinnedPool::shared().take(Pieces::window * offered_.piece_bytes, *payload.region.context);
    pieces_ = std::make_shared<OutgoingPieces>(offered_, payload, window.get(), Pieces::window, window);
  }

  void decide(MPI_Request* match_message) {
    Channel& channel = runtime.channel;
    if (channel.is_accepted(peer_) && !channel.has_had_empty({named_.context_id(), message_.rank, message_.tag})) {
      const auto start = mode_ == SendMode::synchronous ? real.Issend : real.Isend;
      start(nullptr, 0, MPI_BYTE, message_.rank, message_.tag, message_.comm, match_message);
      state_ = State::confirmed;
    } else if (pieces_->is_full()) {
      // A few buffers wait for about as long as the whole copy would take.
      constexpr int64_t bytes_a_nanosecond = 10;
      const std::chrono::nanoseconds patience(holds_whole_ ? 0 : offered_.bytes / bytes_a_nanosecond);
      if (!deadline_) deadline_ = Clock::now() + patience;
      if (Clock::now() >= *deadline_) state_ = State::withdrawn;
    }
    if (state_ != State::offered) channel.conclude(peer_, state_ == State::confirmed);
  }

  SendMode mode_;
  const Message& message_;
  Communicator& named_;
  int peer_;
  Pieces offered_;
  State state_ = State::offered;
  bool holds_whole_ = false;
  std::optional<Clock::time_point> deadline_;
  std::shared_ptr<OutgoingPieces> pieces_;
};

void track_pieces(MPI_Request& request, Communicator* named, std::shared_ptr<OutgoingPieces> pieces) {
  const Exclusive exclusive;
  int complete = 0;
  real.Request_get_status(request, &complete, MPI_STATUS_IGNORE);
  if (complete != 0) replace_completed(request);
  Operation& operation = runtime.operations.add(request, Operation::Role::send, false, named);
  operation.counted_on = true;
  operation.pieces = std::move(pieces);
}

}  // namespace

bool is_huge(int64_t bytes) { return bytes > 64 * session.network_piece; }

bool send_far(SendMode mode, const Message& message, const Located& payload, bool blocking, MPI_Request* request) {
  if (!session.spans_nodes) return false;
  Exclusive exclusive;
  Communicator* named = runtime.communicators.find(message.comm);
  auto send = FarSend::offer(mode, message, named, payload.region.bytes());
  exclusive.release();
  if (!send) return false;
  Message staged = message;
  std::shared_ptr<HostBuffers> whole;
  const auto stage = [&] {
    // A nonblocking send must hand all pieces over before it returns: the program may sit in any other call next.
    if (blocking && is_huge(payload.region.bytes())) return whole;
    whole = std::make_shared<HostBuffers>(message.comm);
    whole->stage_anywhere(staged.buffer, staged.count, staged.type, Use::read, Shape::packed);
    return whole;
  };
  if (auto pieces = send->run(payload, stage, request)) {
    track_pieces(*request, named, std::move(pieces));
    return true;
  }
  if (whole) check(send_from_host(mode, staged, whole, request));
  return whole != nullptr;
}

bool start_far(Operation& send, const Located& payload, Exclusive& exclusive) {
  auto far = FarSend::offer(send.mode, send.message, send.named.get(), payload.region.bytes());
  if (!far) return false;
  exclusive.release();
  MPI_Request match_message = MPI_REQUEST_NULL;
  const auto stage = [&] { return send.buffers; };
  auto pieces = far->run(payload, stage, &match_message);
  exclusive.acquire();
  if (pieces) send.work = match_message;
  send.pieces = std::move(pieces);
  return true;
}

}  // namespace gpurun::pmpi
