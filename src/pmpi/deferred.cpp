#include "pmpi/deferred.hpp"

#include <list>

#include "pmpi/own_request.hpp"
#include "pmpi/staged_call.hpp"
#include "pmpi/waiter.hpp"

namespace gpurun::pmpi {
namespace {

struct Unsettled {
  DeferredCall call;
  MPI_Request request;
};

/// A rank that votes against need not hear the outcome.
struct OpenVote {
  int is_against;
  int any_is_against = 0;
  MPI_Request request = MPI_REQUEST_NULL;

  bool has_ended() {
    int done = 0;
    check(real.Test(&request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }
};

// Only a program with one MPI thread at a time leaves calls in the first.
auto& unsettled = *new std::list<Unsettled>;
auto& open_votes = *new std::list<OpenVote>;
std::mutex votes_mutex;

bool all_wait_for(const DeferredCall& call, bool waits) {
  const std::scoped_lock lock(votes_mutex);
  while (!open_votes.empty() && open_votes.front().has_ended()) open_votes.pop_front();
  OpenVote& ballot = open_votes.emplace_back(OpenVote{static_cast<int>(!waits)});
  check(real.Iallreduce(&ballot.is_against, &ballot.any_is_against, 1, MPI_INT, MPI_MAX, call.whole, &ballot.request));
  for (Waiter waiter; waits && !ballot.has_ended();) waiter.idle();
  return waits && ballot.any_is_against == 0;
}

void settle(Unsettled& deferred, bool waits) {
  DeferredCall& call = deferred.call;
  std::optional<MPI_Request> posted;
  int error = MPI_SUCCESS;
  try {
    const Nested nested;
    if (!all_wait_for(call, waits) || !call.carry()) {
      MPI_Request request = MPI_REQUEST_NULL;
      check(call.post(call.whole, &request));
      posted = request;
      if (call.buffers) {
        call.buffers->count_as_sent_far();
        finish_with(request, Operation::Role::collective, std::move(call.buffers));
      }
    }
  } catch (const Raised& raised) {
    error = class_of(raised.code);
  } catch (const std::exception& failure) {
    error = explain_failure("a nonblocking collective", failure);
  }
  const Exclusive exclusive;
  Operation& operation = *runtime.operations.find(deferred.request);
  operation.companion = posted;
  if (posted) operation.arguments = std::make_shared<Post>(std::move(call.post));
  operation.error = error;
}

/// In their order, which is the same on all ranks of a communicator.
void settle_each(std::list<Unsettled> calls, bool waits) {
  for (Unsettled& each : calls) settle(each, waits);
}

template <class Test>
std::list<Unsettled> take_unsettled(Test is_taken) {
  std::list<Unsettled> taken;
  for (auto next = unsettled.begin(); next != unsettled.end();) {
    const auto each = next++;
    if (is_taken(*each)) taken.splice(taken.end(), unsettled, each);
  }
  session.has_deferred = !unsettled.empty();
  return taken;
}

}  // namespace

MPI_Request defer(DeferredCall call, MPI_Comm comm) {
  Exclusive exclusive;
  Unsettled deferred{std::move(call), completed_request()};
  Operation& operation =
      runtime.operations.add(deferred.request, Operation::Role::collective, false, runtime.communicators.find(comm));
  operation.outcome = {{}, false};
  operation.is_copying = true;
  exclusive.release();
  // Another of the program's threads may be waiting already.
  if (session.threads) {
    settle(deferred, false);
    return deferred.request;
  }
  session.has_deferred = true;
  return unsettled.emplace_back(std::move(deferred)).request;
}

void settle_deferred(std::span<const MPI_Request> awaited) {
  if (nesting() != 0) return;
  const auto is_awaited = [&](const Unsettled& each) { return std::ranges::count(awaited, each.request) != 0; };
  const auto last = std::find_if(unsettled.rbegin(), unsettled.rend(), is_awaited);
  if (last == unsettled.rend()) return settle_each(take_unsettled([](const Unsettled&) { return true; }), false);

  // Ranks that wait for calls on two communicators could begin with different ones.
  MPI_Comm whole = last->call.whole;
  MPI_Request last_request = last->request;
  settle_each(take_unsettled([&](const Unsettled& each) { return each.call.whole != whole; }), false);
  bool is_past = false;
  auto carried = take_unsettled(
      [&](const Unsettled& each) { return !std::exchange(is_past, is_past || each.request == last_request); });
  // The later ones may stay, unless a rank that waits for them could hold up some other request.
  const bool awaits_others =
      std::ranges::count_if(carried, is_awaited) + std::ranges::count(awaited, MPI_REQUEST_NULL) < std::ssize(awaited);
  settle_each(std::move(carried), true);
  if (awaits_others) settle_deferred({});
}

void end_deferred_votes() {
  for (OpenVote& ballot : open_votes) real.Wait(&ballot.request, MPI_STATUS_IGNORE);
  open_votes.clear();
}

}  // namespace gpurun::pmpi
