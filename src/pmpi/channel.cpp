#include "pmpi/channel.hpp"

#include <thread>

#include "pmpi/runtime.hpp"

namespace gpurun::pmpi {
namespace {

constexpr int notice_tag = 0;
constexpr int piece_tags = Channel::vote_tag - 1;

}  // namespace

void Channel::open() {
  check(real.Comm_split(MPI_COMM_WORLD, 0, 0, &comm_.emplace()));
  piece_bytes_ = session.network_piece;
  // MPI_Finalize calls this after the callbacks of the program's own attributes, which may still communicate.
  const auto at_finalize = [](MPI_Comm, int, void* channel, void*) -> int {
    const Exclusive exclusive;
    static_cast<Channel*>(channel)->close();
    return MPI_SUCCESS;
  };
  const auto never_copy = [](MPI_Comm, int, void*, void*, void*, int* is_copied) -> int {
    *is_copied = 0;
    return MPI_SUCCESS;
  };
  int key = 0;
  check(real.Comm_create_keyval(never_copy, at_finalize, &key, nullptr));
  check(real.Comm_set_attr(MPI_COMM_SELF, key, this));
}

// MPIs complain of a message that nobody has received, or wait for it.
void Channel::close() {
  MPI_Request all_are_read = MPI_REQUEST_NULL;
  for (int complete = 0; complete == 0; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    read();
    if (all_are_read != MPI_REQUEST_NULL) {
      real.Test(&all_are_read, &complete, MPI_STATUS_IGNORE);
    } else if (std::ranges::all_of(unread_, [&](const auto& each) { return count_unread(each.first) == 0; })) {
      real.Ibarrier(comm(), &all_are_read);
    }
  }
  comm_.reset();
}

void Channel::tell(int peer, const Notice& notice) {
  count_unread(peer);
  Unread& sent = unread_[peer].emplace_back(Unread{notice});
  real.Issend(&sent.notice, sizeof notice, MPI_BYTE, peer, notice_tag, comm(), &sent.request);
}

size_t Channel::count_unread(int peer) {
  std::list<Unread>& sent = unread_[peer];
  for (int complete = 0; !sent.empty(); sent.pop_front()) {
    real.Test(&sent.front().request, &complete, MPI_STATUS_IGNORE);
    if (complete == 0) break;
  }
  return sent.size();
}

std::optional<Pieces> Channel::offer(int peer, const shm::Envelope& envelope, int64_t bytes) {
  // A peer that receives into host memory never reads them.
  constexpr size_t most_unread = 8;
  Receiver& receiver = receivers_[peer];
  if (receiver.has_open_offer || count_unread(peer) >= most_unread) return std::nullopt;
  receiver = {receiver.tag % piece_tags + 1, true, false};
  const Pieces pieces{bytes, std::clamp(bytes / 64 / 256 * 256, piece_bytes_, 8 * piece_bytes_), receiver.tag};
  tell(peer, {Notice::Kind::offer, pieces, envelope});
  return pieces;
}

void Channel::conclude(int peer, bool confirms) {
  receivers_[peer].has_open_offer = false;
  tell(peer, {confirms ? Notice::Kind::confirm : Notice::Kind::withdraw});
}

void Channel::read() {
  while (comm_) {
    int found = 0;
    MPI_Status status{};
    real.Iprobe(MPI_ANY_SOURCE, notice_tag, *comm_, &found, &status);
    if (found == 0) return;
    Notice notice{};
    real.Recv(&notice, sizeof notice, MPI_BYTE, status.MPI_SOURCE, notice_tag, *comm_, MPI_STATUS_IGNORE);
    take(status.MPI_SOURCE, notice);
  }
}

void Channel::take(int peer, const Notice& notice) {
  if (notice.kind == Notice::Kind::offer) {
    offers_[peer] = notice;
  } else if (notice.kind == Notice::Kind::accept) {
    Receiver& receiver = receivers_[peer];
    receiver.is_accepted = receiver.is_accepted || receiver.tag == notice.pieces.tag;
  } else if (offers_.erase(peer) == 0) {
    const auto open =
        std::ranges::find_if(accepted_, [&](auto& each) { return each->peer == peer && !each->is_confirmed; });
    (*open)->is_confirmed = true;
    if (notice.kind == Notice::Kind::confirm) return;
    (*open)->cancel();
    accepted_.erase(open);
  }
}

void Channel::read_and_accept() {
  expects_offers_ = !runtime.posted.empty();
  read();
  std::erase_if(offers_, [&](const auto& entry) {
    const auto& [peer, offer] = entry;
    // This is only a guess at the receive that will match. Any other gets the pieces just as well.
    const Operation* receive = runtime.posted.first_that_fits(offer.envelope);
    if (!comm_ || receive == nullptr || !receive->buffers || first_unclaimed(offer.envelope)) return false;
    auto incoming =
        std::make_shared<IncomingPieces>(offer.pieces, *comm_, peer, offer.envelope, receive->buffers->context());
    incoming->post(Pieces::window);
    accepted_.push_back(std::move(incoming));
    tell(peer, {Notice::Kind::accept, offer.pieces});
    return true;
  });
}

void Channel::post_and_forget() {
  read();
  std::erase_if(accepted_, [](const auto& incoming) {
    incoming->post(SIZE_MAX);
    return incoming->is_claimed;
  });
}

std::shared_ptr<IncomingPieces> Channel::first_unclaimed(const shm::Envelope& envelope) const {
  const auto found =
      std::ranges::find_if(accepted_, [&](auto& each) { return !each->is_claimed && each->envelope == envelope; });
  return found != accepted_.end() ? *found : nullptr;
}

std::vector<shm::Envelope> Channel::unclaimed() const {
  std::vector<shm::Envelope> envelopes;
  for (const auto& incoming : accepted_) {
    if (incoming->is_confirmed && !incoming->is_claimed) envelopes.push_back(incoming->envelope);
  }
  return envelopes;
}

}  // namespace gpurun::pmpi
