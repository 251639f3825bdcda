#include "pmpi/completion.hpp"

#include <algorithm>

#include "pmpi/matching.hpp"

namespace gpurun::pmpi {
namespace {

/// One call to the MPI about a batch.
struct Answer {
  int code;
  bool finished;
};

enum class Wants { all, some };

bool in_status(int code) { return class_of(code) == MPI_ERR_IN_STATUS; }

/// Asks until `question(batch, shadows, ask)` is finished, or just once if the call does not wait.
/// Errors of gpurun's own finding come back as `own_error`, or as themselves if that is MPI_SUCCESS.
template <class Untracked, class Question>
int complete(Ask ask, Wants wants, int count, MPI_Request* requests, int own_error, Untracked untracked,
             Question question) {
  Exclusive exclusive;
  Batch batch(ask, ask == Ask::wait && wants == Wants::all, count, requests);
  if (!batch.tracked()) {
    exclusive.release();
    return reaping(untracked());
  }
  const Ask each = ask == Ask::wait && batch.must_poll() ? Ask::test : ask;
  int code = MPI_SUCCESS;
  for (;; let_others_in(exclusive)) {
    if (each != Ask::wait) {
      runtime.channel.accept_offers();
      batch.advance();
    }
    MPI_Request* shadows = batch.shadows();
    // With one thread there is no lock, and the MPI may call the program back.
    if (!session.threads) exclusive.release();
    const Answer answer = question(batch, shadows, each);
    exclusive.acquire();
    batch.conclude(answer.code);
    if (answer.code != MPI_SUCCESS) code = answer.code;
    if (answer.finished || ask != Ask::wait) break;
  }
  const int error = batch.finish(&exclusive);
  runtime.channel.post_all();
  exclusive.release();
  if (code != MPI_SUCCESS || error == MPI_SUCCESS) return reaping(code);
  code = batch.raise(error);
  return reaping(own_error != MPI_SUCCESS ? own_error : code);
}

inline int ask_one(Ask ask, MPI_Request* request, int* flag, MPI_Status* status) {
  if (ask == Ask::wait) return real.Wait(request, status);
  return ask == Ask::test ? real.Test(request, flag, status) : real.Request_get_status(*request, flag, status);
}

int ask_any(Ask ask, int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
  if (ask == Ask::wait) return real.Waitany(count, requests, index, status);
  return (ask == Ask::test ? real.Testany : real.Request_get_status_any)(count, requests, index, flag, status);
}

/// Each status then has its error set, in case gpurun finds one in another.
MPI_Status* without_errors(MPI_Status* statuses, int count) {
  for (int index = 0; index < count; ++index) statuses[index].MPI_ERROR = MPI_SUCCESS;
  return statuses;
}

int ask_some(Ask ask, int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const auto call = ask == Ask::wait ? real.Waitsome : ask == Ask::test ? real.Testsome : real.Request_get_status_some;
  return call(count, requests, done, indices, statuses);
}

int ask_all(Ask ask, int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  if (ask == Ask::wait) return real.Waitall(count, requests, statuses);
  return (ask == Ask::test ? real.Testall : real.Request_get_status_all)(count, requests, flag, statuses);
}

bool is_plain_receive(const Operation& operation) {
  return operation.list != nullptr && !operation.persistent && !operation.buffers && !operation.companion &&
         !senders_may_wait();
}

[[gnu::noinline]] int conclude_wait(MPI_Request* request, MPI_Request shadow, MPI_Status& status, int code,
                                    Exclusive&& exclusive = {}) {
  Batch batch(Ask::wait, true, 1, request);
  batch.completed_as(shadow, status, code != MPI_SUCCESS);
  batch.conclude(code);
  const int error = batch.finish(&exclusive);
  exclusive.release();
  return code == MPI_SUCCESS && error != MPI_SUCCESS ? batch.raise(error) : code;
}

inline void forget_plain_receive(Operation& receive) {
  runtime.posted.remove(receive);
  if (receive.outcome || receive.type_hold) [[unlikely]] {
    const Nested nested;
    runtime.operations.erase(receive);
  } else {
    runtime.operations.erase_plain(receive);
  }
}

/// The short way for what host programs do most: a message that is not empty is no marker, and needs nothing more.
int wait_for_plain_receive(Operation& receive, MPI_Request* request, MPI_Status& status) {
  MPI_Request shadow = *request;
  const int code = real.Wait(&shadow, &status);
  if (code != MPI_SUCCESS || bytes_in(status) == 0) return conclude_wait(request, shadow, status, code);
  *request = shadow;
  forget_plain_receive(receive);
  return code;
}

/// Out of line, so that the short ways do not pay for its stack frame.
[[gnu::noinline]] int complete_one_in_batch(Ask ask, MPI_Request* request, int* flag, MPI_Status* status) {
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  const auto untracked = [&] { return ask_one(ask, request, flag, status); };
  return complete(ask, Wants::all, 1, request, MPI_SUCCESS, untracked,
                  [&](Batch& batch, MPI_Request* shadow, Ask each) {
                    int done = static_cast<int>(each == Ask::wait);
                    const int code = batch.any_hidden() ? MPI_SUCCESS : ask_one(each, shadow, &done, &result);
                    if (done != 0) batch.completed(0, result, code != MPI_SUCCESS);
                    if (flag != nullptr) *flag = done;
                    return Answer{code, done != 0 || code != MPI_SUCCESS};
                  });
}

/// The short ways with threads, which may not block while they hold the lock.
[[gnu::noinline]] int complete_one_beside_threads(Ask ask, MPI_Request* request, int* flag, MPI_Status* status) {
  Exclusive exclusive;
  Operation* operation = runtime.operations.find(*request);
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  MPI_Request shadow = *request;
  int complete = 0;
  const bool is_plain = operation != nullptr && ask == Ask::wait && is_plain_receive(*operation);
  const int code = is_plain ? real.Test(&shadow, &complete, &result) : MPI_SUCCESS;
  if (code != MPI_SUCCESS || (complete != 0 && bytes_in(result) == 0))
    return reaping(conclude_wait(request, shadow, result, code, std::move(exclusive)));
  if (complete != 0) {
    *request = shadow;
    forget_plain_receive(*operation);
  }
  exclusive.release();
  if (complete != 0) return reaping(code);
  return operation != nullptr ? complete_one_in_batch(ask, request, flag, status)
                              : reaping(ask_one(ask, request, flag, status));
}

/// Tells the batch of one of several statuses.
void note(Batch& batch, int index, MPI_Status& status) {
  if (status.MPI_ERROR != MPI_ERR_PENDING) batch.completed(index, status, status.MPI_ERROR != MPI_SUCCESS);
}

/// MPI_Waitall as a series of MPI_Testsome, so that each request is finished as soon as it completes.
class PiecemealWait {
 public:
  PiecemealWait(int count, MPI_Status* statuses)
      : count_(count), left_(count), statuses_(statuses), indices_(count), found_(count) {
    std::fill_n(statuses, count, empty_status());
  }

  Answer ask(Batch& batch, MPI_Request* shadows) {
    int done = 0;
    const int code = real.Testsome(count_, shadows, &done, indices_.data(), without_errors(found_.data(), count_));
    if (code != MPI_SUCCESS && !in_status(code)) return {code, true};
    for (int each = 0; done != MPI_UNDEFINED && each < done; ++each, --left_) {
      note(batch, indices_[each], statuses_[indices_[each]] = found_[each]);
    }
    return {code, left_ == 0 || (done == MPI_UNDEFINED && !batch.any_hidden())};
  }

 private:
  static MPI_Status empty_status() {
    MPI_Status status{};
    status.MPI_SOURCE = MPI_ANY_SOURCE;
    status.MPI_TAG = MPI_ANY_TAG;
    return status;
  }

  int count_;
  int left_;
  MPI_Status* statuses_;
  ShortArray<int> indices_;
  ShortArray<MPI_Status> found_;
};

// Each round of a wait looks at all its requests, so long arrays are taken in parts.
constexpr int part_size = 128;

std::span<MPI_Request> part_of(MPI_Request* requests, int count, int first) {
  return {requests + first, requests + std::min(count, first + part_size)};
}
bool all_null(std::span<MPI_Request> requests) {
  return std::ranges::count(requests, MPI_REQUEST_NULL) == std::ssize(requests);
}
Ask without_waiting(Ask ask) { return ask == Ask::wait ? Ask::test : ask; }

int complete_any_in_batch(Ask ask, int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  const auto untracked = [&] { return ask_any(ask, count, requests, index, flag, status); };
  return complete(ask, Wants::some, count, requests, MPI_SUCCESS, untracked,
                  [&](Batch& batch, MPI_Request* shadows, Ask each) {
                    int done = static_cast<int>(each == Ask::wait);
                    *index = MPI_UNDEFINED;
                    const int code = ask_any(each, count, shadows, index, &done, &result);
                    if (*index != MPI_UNDEFINED) batch.completed(*index, result, code != MPI_SUCCESS);
                    if (*index == MPI_UNDEFINED && batch.any_hidden()) done = 0;
                    if (flag != nullptr) *flag = done;
                    return Answer{code, done != 0 || code != MPI_SUCCESS};
                  });
}

int complete_some_in_batch(Ask ask, int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const bool ignored = statuses == MPI_STATUSES_IGNORE || statuses == nullptr;
  ShortArray<MPI_Status> own_statuses(ignored ? count : 0);
  MPI_Status* results = ignored ? own_statuses.data() : statuses;
  const auto untracked = [&] { return ask_some(ask, count, requests, done, indices, statuses); };
  return complete(ask, Wants::some, count, requests, MPI_ERR_IN_STATUS, untracked,
                  [&](Batch& batch, MPI_Request* shadows, Ask each) {
                    const int code = ask_some(each, count, shadows, done, indices, without_errors(results, count));
                    if (code != MPI_SUCCESS && !in_status(code)) return Answer{code, true};
                    if (*done == MPI_UNDEFINED && batch.any_hidden()) *done = 0;
                    for (int at = 0; *done != MPI_UNDEFINED && at < *done; ++at) note(batch, indices[at], results[at]);
                    return Answer{code, *done != 0};
                  });
}

int complete_all_in_batch(Ask ask, int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  const bool ignored = statuses == MPI_STATUSES_IGNORE || statuses == nullptr;
  ShortArray<MPI_Status> own_statuses(ignored ? count : 0);
  MPI_Status* results = ignored ? own_statuses.data() : statuses;
  std::optional<PiecemealWait> piecemeal;
  const auto untracked = [&] { return ask_all(ask, count, requests, flag, statuses); };
  return complete(ask, Wants::all, count, requests, MPI_ERR_IN_STATUS, untracked,
                  [&](Batch& batch, MPI_Request* shadows, Ask each) {
                    if (each != ask)
                      return (piecemeal ? *piecemeal : piecemeal.emplace(count, results)).ask(batch, shadows);
                    int done = static_cast<int>(each == Ask::wait);
                    const int code = batch.any_hidden()
                                         ? MPI_SUCCESS
                                         : ask_all(each, count, shadows, &done, without_errors(results, count));
                    const bool reported = code == MPI_SUCCESS ? done != 0 : in_status(code);
                    for (int index = 0; reported && index < count; ++index) note(batch, index, results[index]);
                    if (flag != nullptr) *flag = done;
                    return Answer{code, true};
                  });
}

}  // namespace

void reap_abandoned() {
  Exclusive exclusive;
  runtime.abandoned.reap(exclusive);
}

int complete_one(Ask ask, MPI_Request* request, int* flag, MPI_Status* status) {
  if (request == nullptr) return complete_one_in_batch(ask, request, flag, status);
  if (session.threads) return complete_one_beside_threads(ask, request, flag, status);
  Operation* operation = runtime.operations.find(*request);
  if (operation == nullptr) return reaping(ask_one(ask, request, flag, status));
  if (ask != Ask::wait || !is_plain_receive(*operation)) return complete_one_in_batch(ask, request, flag, status);
  MPI_Status own_status;
  return reaping(wait_for_plain_receive(*operation, request, or_own(status, own_status)));
}

int complete_any(Ask ask, int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
  if (count <= part_size || requests == nullptr)
    return complete_any_in_batch(ask, count, requests, index, flag, status);
  for (;;) {
    bool any_is_active = false;
    for (int first = 0; first < count; first += part_size) {
      const std::span part = part_of(requests, count, first);
      if (all_null(part)) continue;
      int done = 0;
      const int code =
          complete_any_in_batch(without_waiting(ask), static_cast<int>(part.size()), part.data(), index, &done, status);
      any_is_active = any_is_active || done == 0;
      if (*index == MPI_UNDEFINED && code == MPI_SUCCESS) continue;
      if (*index != MPI_UNDEFINED) *index += first;
      if (flag != nullptr) *flag = done;
      return code;
    }
    // With none, the MPI gives its empty status.
    if (!any_is_active) return complete_any_in_batch(ask, part_size, requests, index, flag, status);
    if (ask == Ask::wait) continue;
    *index = MPI_UNDEFINED;
    *flag = 0;
    return MPI_SUCCESS;
  }
}

int complete_some(Ask ask, int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  if (count <= part_size || requests == nullptr)
    return complete_some_in_batch(ask, count, requests, done, indices, statuses);
  const bool ignored = statuses == MPI_STATUSES_IGNORE || statuses == nullptr;
  for (;;) {
    bool any_is_active = false;
    int code = MPI_SUCCESS;
    *done = 0;
    for (int first = 0; first < count && code == MPI_SUCCESS; first += part_size) {
      const std::span part = part_of(requests, count, first);
      if (all_null(part)) continue;
      int found = MPI_UNDEFINED;
      code = complete_some_in_batch(without_waiting(ask), static_cast<int>(part.size()), part.data(), &found,
                                    indices + *done, ignored ? statuses : statuses + *done);
      any_is_active = any_is_active || found != MPI_UNDEFINED;
      for (int each = 0; found != MPI_UNDEFINED && each < found; ++each) indices[(*done)++] += first;
    }
    if (!any_is_active) *done = MPI_UNDEFINED;
    if (*done != 0 || code != MPI_SUCCESS || ask != Ask::wait) return code;
  }
}

int complete_all(Ask ask, int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  if (ask != Ask::wait || count <= part_size || requests == nullptr)
    return complete_all_in_batch(ask, count, requests, flag, statuses);
  const bool ignored = statuses == MPI_STATUSES_IGNORE || statuses == nullptr;
  if (!ignored) without_errors(statuses, count);
  for (int first = 0; first < count; first += part_size) {
    const int size = std::min(part_size, count - first);
    const int code = complete_all_in_batch(ask, size, requests + first, flag, ignored ? statuses : statuses + first);
    if (code == MPI_SUCCESS) continue;
    for (int later = first + size; !ignored && later < count; ++later) {
      if (requests[later] != MPI_REQUEST_NULL) statuses[later].MPI_ERROR = MPI_ERR_PENDING;
    }
    return code;
  }
  return MPI_SUCCESS;
}

}  // namespace gpurun::pmpi
