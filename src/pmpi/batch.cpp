#include "pmpi/batch.hpp"

#include "pmpi/matching.hpp"
#include "pmpi/stages.hpp"

namespace gpurun::pmpi {

Batch::Batch(Ask ask, bool needs_all, int count, MPI_Request* requests)
    : ask_(ask),
      needs_all_(needs_all),
      count_(requests != nullptr ? count : 0),
      requests_(requests),
      entries_(count),
      shadows_(count) {
  for (int index = 0; index < count_; ++index) {
    Operation* operation = runtime.operations.find(requests[index]);
    entries_[index] = {};
    if (operation == nullptr || (!operation->active && operation->role != Operation::Role::collective)) continue;
    tracked_ = true;
    entries_[index] = operation->active ? Entry{operation} : Entry{.handle = Entry::Handle::withheld};
    if (!operation->active) continue;
    has_own_work_ =
        has_own_work_ || operation->transfer || operation->pieces || operation->companion || operation->task;
    staged_results_ += static_cast<int>(operation->role != Operation::Role::send && operation->buffers);
  }
}

// With several staged results, each is copied to its GPU while the others are still on their way.
bool Batch::must_poll() const { return session.threads || has_own_work_ || staged_results_ > 1 || senders_may_wait(); }

// A call that may return without a request must leave its handle valid, so it only looks until the result has arrived.
// Gives whether that has made the MPI progress.
bool Batch::look_at_results() {
  bool has_asked_in_vain = false;
  for (auto& [operation, status, hidden, handle] : std::span(entries_.data(), count_)) {
    hidden = operation != nullptr && status == nullptr && !needs_all_ && has_result_to_copy(*operation);
    if (!hidden) continue;
    const bool is_complete = poll_outcome(*operation);
    has_asked_in_vain = has_asked_in_vain || !is_complete;
    hidden = !is_complete || !start_copy(*operation);
  }
  return has_asked_in_vain;
}

void Batch::advance() {
  const bool has_made_progress = look_at_results();
  relieve_senders();
  runtime.advance();
  hidden_ = false;
  bool shows_collective_io = false;
  for (auto& [operation, status, hidden, handle] : std::span(entries_.data(), count_)) {
    if (operation == nullptr || status != nullptr) continue;
    // ROMIO mixes up the data of those that are tested together. Its own wait takes them in turn.
    if (needs_all_ && operation->role == Operation::Role::collective_io)
      hidden = std::exchange(shows_collective_io, true);
    hidden = !has_left_sender(*operation) || hidden || (!needs_all_ && !is_copied(*operation));
    hidden_ = hidden_ || hidden;
  }
  if (hidden_ && !has_made_progress) runtime.make_mpi_progress();
}

MPI_Request* Batch::shadows() {
  for (int index = 0; index < count_; ++index) {
    const auto& [operation, status, hidden, handle] = entries_[index];
    const bool is_shown = !hidden && status == nullptr && handle != Entry::Handle::withheld;
    shadows_[index] = !is_shown ? MPI_REQUEST_NULL : operation != nullptr ? operation->work : requests_[index];
  }
  return shadows_.data();
}

void Batch::completed(int index, MPI_Status& status, bool failed) {
  Entry& entry = entries_[index];
  if (entry.operation == nullptr) {
    if (entry.handle == Entry::Handle::unknown) entry.handle = Entry::Handle::kept;
    return;
  }
  entry.status = &status;
  ++being_copied_;
  if (!entry.operation->outcome) entry.operation->outcome = {status, failed};
}

void Batch::completed_as(MPI_Request shadow, MPI_Status& status, bool failed) {
  shadows_[0] = shadow;
  completed(0, status, failed);
}

void Batch::conclude(int code) {
  for (int index = 0; index < count_; ++index) {
    Entry& entry = entries_[index];
    if (entry.handle == Entry::Handle::withheld) continue;
    if (entry.operation == nullptr && ask_ != Ask::peek) requests_[index] = shadows_[index];
    if (entry.operation == nullptr && entry.handle == Entry::Handle::kept) entry.handle = Entry::Handle::withheld;
    if (entry.operation == nullptr || entry.hidden) continue;
    const bool is_gone = ask_ != Ask::peek && entry.handle == Entry::Handle::unknown &&
                         entry.operation->work == requests_[index] && shadows_[index] == MPI_REQUEST_NULL;
    // After an error, Open MPI frees failed requests that it does not report.
    if (entry.status == nullptr && is_gone && code != MPI_SUCCESS) {
      requests_[index] = MPI_REQUEST_NULL;
      runtime.erase(*std::exchange(entry.operation, nullptr));
    }
    if (entry.status == nullptr) continue;
    if (entry.handle == Entry::Handle::unknown) entry.handle = is_gone ? Entry::Handle::freed : Entry::Handle::kept;
    if (is_gone) requests_[index] = MPI_REQUEST_NULL;
    report_if_copied(entry);
    // The MPI may give the handle to another request meanwhile.
    if (is_gone && entry.operation != nullptr) detached_.push_back(runtime.operations.detach(*entry.operation));
  }
}

void Batch::report_if_copied(Entry& entry) {
  Operation& operation = *entry.operation;
  if (!start_copy(operation) || !is_copied(operation)) return;
  MPI_Status& result = *entry.status;
  const bool is_freed = entry.handle == Entry::Handle::freed;
  entry = {.handle = Entry::Handle::withheld};
  --being_copied_;
  if (operation.replayed) {
    const int own_error = result.MPI_ERROR;
    result = operation.outcome->status;
    result.MPI_ERROR = own_error;
  }
  patch(result, operation);
  if (ask_ == Ask::peek) return keep_reportable(operation);
  if (operation.error != MPI_SUCCESS) {
    result.MPI_ERROR = operation.error;
    if (first_error_ == MPI_SUCCESS) blamed_ = operation.named ? operation.named->handle() : MPI_COMM_NULL;
    if (first_error_ == MPI_SUCCESS) first_error_ = operation.error;
  }
  operation.active = false;
  if (is_freed) runtime.erase(operation);
}

int Batch::finish(Exclusive* exclusive) {
  while (being_copied_ > 0) {
    relieve_senders();
    runtime.advance();
    for (Entry& entry : std::span(entries_.data(), count_)) {
      if (entry.status != nullptr) report_if_copied(entry);
    }
    if (being_copied_ == 0) break;
    runtime.make_mpi_progress();
    if (exclusive != nullptr) let_others_in(*exclusive);
  }
  return first_error_;
}

int test_held(MPI_Request& request, int& complete) {
  Batch batch(Ask::test, false, 1, &request);
  batch.advance();
  MPI_Status status{};
  complete = 0;
  if (batch.any_hidden()) return MPI_SUCCESS;
  const int code = real.Test(batch.shadows(), &complete, &status);
  if (complete != 0) batch.completed(0, status, code != MPI_SUCCESS);
  batch.conclude(code);
  const int error = batch.finish(nullptr);
  return code != MPI_SUCCESS ? code : error;
}

}  // namespace gpurun::pmpi
