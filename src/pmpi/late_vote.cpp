#include "pmpi/late_vote.hpp"

#include <list>

#include "pmpi/agreement.hpp"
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

  bool has_ended() {
    int done = 0;
    check(real.Test(&request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }
};

auto& open_votes = *new std::list<OpenVote>;
std::mutex votes_mutex;

// Both count only while `session.has_late_vote`.
MPI_Comm voting_comm{};
auto& voted_on = *new std::vector<MPI_Request>;

void cast_late_vote(bool waits) try {
  session.has_late_vote = false;
  const Nested nested;
  if (all_wait(voting_comm, waits)) hold_owed_vote(voting_comm);
} catch (const Raised&) {  // The error handler has had it, and the communicator's calls stay staged.
}

}  // namespace

bool all_wait(MPI_Comm comm, bool waits, std::shared_ptr<const void> owner) {
  const std::scoped_lock lock(votes_mutex);
  while (!open_votes.empty() && open_votes.front().has_ended()) open_votes.pop_front();
  OpenVote& ballot = open_votes.emplace_back(OpenVote{comm, std::move(owner), static_cast<int>(!waits)});
  check(real.Iallreduce(&ballot.is_against, &ballot.any_is_against, 1, MPI_INT, MPI_MAX, comm, &ballot.request));
  for (Waiter waiter; waits && !ballot.has_ended();) waiter.idle();
  return waits && ballot.any_is_against == 0;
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
  if (session.has_late_vote) cast_late_vote(false);
  voting_comm = comm;
  voted_on = std::move(started);
  session.has_late_vote = true;
}

std::vector<MPI_Request> vote_before_starting(MPI_Comm comm) {
  if (!session.has_late_vote || comm != voting_comm) return {};
  cast_late_vote(false);
  return std::move(voted_on);
}

void vote_before_waiting(std::span<const MPI_Request> awaited) {
  if (nesting() != 0) return;
  if (std::ranges::count(awaited, voted_on.back()) != 0) {
    // Other ranks may be waiting for those.
    settle_deferred({});
    return cast_late_vote(true);
  }
  // The earlier calls need nothing more of a rank that waits for the last, so the vote can stay open.
  const auto earlier =
      std::erase_if(voted_on, [&](MPI_Request each) { return std::ranges::count(awaited, each) != 0; });
  if (awaited.empty() || earlier + std::ranges::count(awaited, MPI_REQUEST_NULL) < awaited.size())
    cast_late_vote(false);
}

}  // namespace gpurun::pmpi
