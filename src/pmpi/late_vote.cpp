#include "pmpi/late_vote.hpp"

#include <list>

#include "pmpi/agreement.hpp"
#include "pmpi/channel_vote.hpp"
#include "pmpi/waiter.hpp"

namespace gpurun::pmpi {
namespace {

/// A rank that votes against need not hear the outcome.
struct OpenVote {
  MPI_Comm comm;
  std::shared_ptr<const void> owner;
  int is_against;
  int any_is_against = 0;
  MPI_Request request = MPI_REQUEST_NULL;

  void post() { check(real.Iallreduce(&is_against, &any_is_against, 1, MPI_INT, MPI_MAX, comm, &request)); }
  bool has_ended() {
    int done = 0;
    check(real.Test(&request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }
  bool is_carried() {
    for (Waiter waiter; !has_ended();) waiter.idle();
    return any_is_against == 0;
  }
};

auto& open_votes = *new std::list<OpenVote>;
std::mutex votes_mutex;

/// Guards the vote that is put off, and keeps a second thread out while the ranks agree.
std::mutex threads_mutex;
// Both count only while `session.has_late_vote`.
MPI_Comm voting_comm{};
auto& voted_on = *new std::vector<MPI_Request>;

bool has_one_thread() { return !session.threads || session.only_thread == std::this_thread::get_id(); }

void vote_against(MPI_Comm comm) try {
  const Nested nested;
  all_wait(comm, false);
} catch (const Raised&) {  // The error handler has had it, and the communicator's calls stay staged.
}

void withdraw_late_vote() {
  if (!session.has_late_vote) return;
  vote_against(voting_comm);
  // Only now, or the first thread could start another collective ahead of the vote, without the lock.
  session.has_late_vote = false;
}

void cast_late_vote(std::unique_lock<std::mutex>& lock) try {
  session.has_late_vote = false;
  const Nested nested;
  const auto confirmation = session.any_has_threads ? std::optional(ChannelVote(voting_comm)) : std::nullopt;
  OpenVote ballot{voting_comm, nullptr, 0};
  ballot.post();
  // The others may need a new thread of this rank's before they come.
  lock.unlock();
  if (!ballot.is_carried()) return;
  lock.lock();
  // That thread may have started other collectives on the communicator.
  if (!confirmation || confirmation->is_true_on_all(has_one_thread())) hold_owed_vote(ballot.comm);
} catch (const Raised&) {  // As for a vote against.
}

}  // namespace

bool all_wait(MPI_Comm comm, bool waits, std::shared_ptr<const void> owner) {
  if (waits) {
    OpenVote ballot{comm, nullptr, 0};
    ballot.post();
    return ballot.is_carried();
  }
  const std::scoped_lock lock(votes_mutex);
  while (!open_votes.empty() && open_votes.front().has_ended()) open_votes.pop_front();
  open_votes.emplace_back(OpenVote{comm, std::move(owner), 1}).post();
  return false;
}

void end_open_votes(std::optional<MPI_Comm> comm) {
  const Nested nested;
  std::list<OpenVote> ending;
  std::unique_lock lock(votes_mutex);
  for (auto next = open_votes.begin(); next != open_votes.end();) {
    const auto each = next++;
    if (each->comm == comm.value_or(each->comm)) ending.splice(ending.end(), open_votes, each);
  }
  lock.unlock();
  Waiter waiter;
  for (OpenVote& ballot : ending) {
    while (!ballot.has_ended()) waiter.idle();
  }
}

void put_off_vote(MPI_Comm comm, std::vector<MPI_Request> started) {
  const std::scoped_lock lock(threads_mutex);
  if (!has_one_thread()) return vote_against(comm);
  withdraw_late_vote();
  voting_comm = comm;
  voted_on = std::move(started);
  session.has_late_vote = true;
}

void note_second_thread() {
  if (nesting() != 0) return;
  const std::scoped_lock lock(threads_mutex);
  withdraw_late_vote();
  session.only_thread = std::thread::id();
}

std::vector<MPI_Request> vote_before_starting(MPI_Comm comm) {
  look_at_thread();
  if (!session.has_late_vote) return {};
  const std::scoped_lock lock(threads_mutex);
  if (comm != voting_comm) return {};
  withdraw_late_vote();
  return std::move(voted_on);
}

void vote_before_waiting(std::span<const MPI_Request> awaited) {
  if (nesting() != 0) return;
  std::unique_lock lock(threads_mutex);
  if (!session.has_late_vote) return;
  if (std::ranges::count(awaited, voted_on.back()) != 0) {
    // Other ranks may be waiting for those.
    settle_deferred({});
    return cast_late_vote(lock);
  }
  // The earlier calls need nothing more of a rank that waits for the last, so the vote can stay open.
  const auto earlier =
      std::erase_if(voted_on, [&](MPI_Request each) { return std::ranges::count(awaited, each) != 0; });
  if (awaited.empty() || earlier + std::ranges::count(awaited, MPI_REQUEST_NULL) < awaited.size()) withdraw_late_vote();
}

}  // namespace gpurun::pmpi
