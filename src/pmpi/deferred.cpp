#include "pmpi/deferred.hpp"

#include <list>

#include "pmpi/own_request.hpp"
#include "pmpi/runtime.hpp"
#include "pmpi/staged_call.hpp"

namespace gpurun::pmpi {
namespace {

struct Unsettled {
  DeferredCall call;
  MPI_Request request;
};

// Only a program with one MPI thread at a time leaves calls here.
auto& unsettled = *new std::list<Unsettled>;

void settle(Unsettled& deferred, bool waits) {
  DeferredCall& call = deferred.call;
  std::optional<MPI_Request> posted;
  int error = MPI_SUCCESS;
  try {
    const Nested nested;
    if (!all_wait(*call.whole, waits, call.whole) || !call.carry()) {
      MPI_Request request = MPI_REQUEST_NULL;
      check(call.post(*call.whole, &request));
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
  const auto whole = last->call.whole;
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

void settle_before_waiting(std::span<const MPI_Request> awaited) {
  if (session.has_late_vote) vote_before_waiting(awaited);
  settle_deferred(awaited);
}

}  // namespace gpurun::pmpi
