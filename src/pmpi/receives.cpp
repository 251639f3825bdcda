#include "pmpi/receives.hpp"

#include "pmpi/completion.hpp"
#include "pmpi/far_sends.hpp"
#include "pmpi/matching.hpp"
#include "pmpi/sends.hpp"
#include "pmpi/stages.hpp"

namespace gpurun::pmpi {
namespace {

#define GPURUN_RECEIVE(call, message, ...)                                                            \
  (fits_int((message).count)                                                                          \
       ? real.call(const_cast<void*>((message).buffer), (message).count, (message).type, __VA_ARGS__) \
       : real.call##_c(const_cast<void*>((message).buffer), (message).count, (message).type, __VA_ARGS__))

bool has_matched(int code) { return code == MPI_SUCCESS || class_of(code) == MPI_ERR_TRUNCATE; }

Communicator* named_for(const Message& message) {
  return session.bypass != nullptr && message.rank != MPI_PROC_NULL ? runtime.communicators.find(message.comm)
                                                                    : nullptr;
}

/// For a receive into device memory.
bool may_come_in_pieces(const Message& message, Communicator* named) {
  if (named == nullptr || !runtime.channel.is_open() || !runtime.channel.takes(bytes_of(message.count, message.type)))
    return false;
  return message.rank == MPI_ANY_SOURCE ? !named->on_one_node() : named->member_of(message.rank) < 0;
}

[[gnu::noinline]] std::shared_ptr<HostBuffers> bounce_buffer_for(Message& message, Communicator* named) {
  auto buffers = std::make_shared<HostBuffers>(message.comm);
  const bool expects_pieces = may_come_in_pieces(message, named) && is_huge(bytes_of(message.count, message.type)) &&
                              !session.bypass->huge_came_whole;
  if (expects_pieces || bypass_is_likely(message, named)) buffers->leave_unpinned();
  buffers->stage_anywhere(message.buffer, message.count, message.type, Use::written, Shape::packed);
  return buffers->empty() ? nullptr : buffers;
}

/// Makes `message` describe host memory. Null if it already did.
inline std::shared_ptr<HostBuffers> stage(Message& message, Communicator* named) {
  return message.rank != MPI_PROC_NULL && may_be_on_device(message.elements()) ? bounce_buffer_for(message, named)
                                                                               : nullptr;
}

inline Operation& track(MPI_Request request, bool persistent, const Message& message, Communicator* named,
                        std::shared_ptr<HostBuffers> buffers) {
  Operation& operation = runtime.operations.add(request, Operation::Role::receive, persistent, named);
  operation.message = message;
  operation.type_hold = runtime.type_holds.hold(message.type);
  operation.buffers = std::move(buffers);
  return operation;
}

[[gnu::noinline]] int make_request(const Message& message, bool persistent, MPI_Request* request) {
  const Exclusive exclusive;
  Communicator* named = named_for(message);
  Message staged = message;
  auto buffers = stage(staged, named);
  const int code = persistent ? GPURUN_RECEIVE(Recv_init, staged, message.rank, message.tag, message.comm, request)
                              : GPURUN_RECEIVE(Irecv, staged, message.rank, message.tag, message.comm, request);
  if (code != MPI_SUCCESS || (named == nullptr && !buffers)) return code;
  Operation& operation = track(*request, persistent, message, named, std::move(buffers));
  if (named != nullptr && !persistent) list_as_posted(operation);
  return code;
}

/// For a message that a blocking call has just matched, which makes it the latest receive to have been posted.
class Matched {
 public:
  Matched(Operation::Role role, const Message& message, Communicator* named, const MPI_Status& status, bool failed) {
    operation.role = role;
    operation.message = message;
    operation.named = named;
    operation.outcome = {status, failed};
    if (named != nullptr) runtime.posted.add(operation);
  }
  ~Matched() { runtime.posted.remove(operation); }
  Matched(const Matched&) = delete;
  Matched& operator=(const Matched&) = delete;

  Operation operation;
};

/// Releases `exclusive`, which under threads has been held since the receive was posted.
[[gnu::noinline]] int finish_blocking(const Message& message, Communicator* named, std::shared_ptr<HostBuffers> buffers,
                                      MPI_Status& status, int code, Exclusive&& exclusive = {}) {
  int error = MPI_SUCCESS;
  if (has_matched(code) && (buffers != nullptr || (named != nullptr && bytes_in(status) == 0))) {
    Matched matched(Operation::Role::receive, message, named, status, code != MPI_SUCCESS);
    matched.operation.buffers = std::move(buffers);
    wait_for_result(matched.operation, exclusive);
    patch(status, matched.operation);
    error = matched.operation.error;
  }
  exclusive.release();
  return reaping(error != MPI_SUCCESS ? Blame::comm(message.comm).raise(error) : code);
}

// With threads, receives are posted and completed under the lock, which keeps their order known.
bool may_block(const Communicator* named) { return named == nullptr || (!session.threads && !senders_may_wait()); }

int wait(MPI_Request& request, MPI_Status* status) { return complete_one(Ask::wait, &request, nullptr, status); }

/// Starts both halves of an exchange, or neither.
void post_both(const Message& out, const Message& in, bool replace, bool blocks, MPI_Request& sending,
               MPI_Request& receiving) {
  if (replace) {
    check(send_snapshot(out, &sending));
    const int code = post_receive(in, &receiving);
    if (code != MPI_SUCCESS) free_request(&sending);
    return check(code);
  }
  check(post_receive(in, &receiving));
  try {
    check(blocks ? send_in_exchange(out, &sending) : send(SendMode::standard, out, &sending));
  } catch (...) {
    cancel(&receiving);
    wait(receiving, MPI_STATUS_IGNORE);
    throw;
  }
}

bool waits_for_sender(MPI_Request sending) {
  const Exclusive exclusive;
  const Operation* operation = runtime.operations.find(sending);
  return operation != nullptr && operation->transfer && session.bypass->outbox.waits_for_sender(*operation->transfer);
}

bool either_on_device(const Message& out, const Message& in) {
  return may_be_on_device(out.elements()) || may_be_on_device(in.elements());
}

/// A host message that is there already needs no record.
int receive_beside_threads(const Message& message, Communicator* named, MPI_Status* status, Exclusive& exclusive) {
  MPI_Request request = MPI_REQUEST_NULL;
  int code = GPURUN_RECEIVE(Irecv, message, message.rank, message.tag, message.comm, &request);
  if (code != MPI_SUCCESS || request == MPI_REQUEST_NULL) return code;
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  int complete = 0;
  code = real.Test(&request, &complete, &result);
  if (complete != 0 || code != MPI_SUCCESS)
    return finish_blocking(message, named, nullptr, result, code, std::move(exclusive));
  list_as_posted(track(request, false, message, named, nullptr));
  exclusive.release();
  return wait(request, status);
}

[[gnu::noinline]] int receive_with_care(const Message& message, MPI_Status* status) {
  Exclusive exclusive;
  Communicator* named = named_for(message);
  if (session.threads && named != nullptr && surely_on_host(message.elements()) && !senders_may_wait())
    return receive_beside_threads(message, named, status, exclusive);
  if (!may_block(named) || (may_come_in_pieces(message, named) && may_be_on_device(message.elements()))) {
    exclusive.release();
    MPI_Request request{};
    check(post_receive(message, &request));
    return wait(request, status);
  }
  Message staged = message;
  const auto buffers = stage(staged, named);
  exclusive.release();
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  const int code = GPURUN_RECEIVE(Recv, staged, message.rank, message.tag, message.comm, &result);
  return finish_blocking(message, named, buffers, result, code);
}

/// Finds a message only if it can be told at once what that stands for.
bool probe_once(Message sought, Communicator* named, MPI_Message* matched, MPI_Status& status) {
  int found = 0;
  relieve_senders();
  runtime.advance();
  const bool may_be_unclear = named != nullptr && !runtime.posted.empty() && session.bypass->node.has_gpu_users();
  if (matched == nullptr || may_be_unclear) {
    check(real.Iprobe(sought.rank, sought.tag, sought.comm, &found, &status));
    if (found == 0 || (named != nullptr && !describe_probed(*named, status))) return false;
    if (matched == nullptr) return true;
    sought.rank = status.MPI_SOURCE;
    sought.tag = status.MPI_TAG;
  }
  check(real.Improbe(sought.rank, sought.tag, sought.comm, &found, matched, &status));
  return found != 0;
}

/// True for what host programs do most, which needs no lock and no bounce buffer.
bool takes_short_way(const Message& message) { return !session.threads && surely_on_host(message.elements()); }

}  // namespace

void list_as_posted(Operation& receive) {
  runtime.posted.add(receive);
  if (receive.buffers && may_come_in_pieces(receive.message, receive.named.get())) runtime.channel.expect_offers();
}

int receive(const Message& message, MPI_Status* status) {
  if (!takes_short_way(message) || senders_may_wait()) return receive_with_care(message, status);
  Communicator* named = named_for(message);
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  const int code = GPURUN_RECEIVE(Recv, message, message.rank, message.tag, message.comm, &result);
  if (code == MPI_SUCCESS && bytes_in(result) != 0) return reaping(code);
  return finish_blocking(message, named, nullptr, result, code);
}

int post_receive(const Message& message, MPI_Request* request) {
  if (!takes_short_way(message)) return make_request(message, false, request);
  const int code = GPURUN_RECEIVE(Irecv, message, message.rank, message.tag, message.comm, request);
  Communicator* named = code == MPI_SUCCESS ? named_for(message) : nullptr;
  if (named == nullptr) return code;
  Operation& receive = runtime.operations.add(*request, Operation::Role::receive, false, named);
  receive.message = message;
  runtime.posted.add(receive);
  if (quick_facts.size_of(message.type) == 0) receive.type_hold = runtime.type_holds.hold(message.type);
  return code;
}

int receive_init(const Message& message, MPI_Request* request) { return make_request(message, true, request); }

int probe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* matched, MPI_Status* status) {
  MPI_Status own_status;
  MPI_Status& result = or_own(status, own_status);
  Exclusive exclusive;
  const Message sought{.rank = source, .tag = tag, .comm = comm};
  Communicator* named = named_for(sought);
  bool found = false;
  if (flag == nullptr && may_block(named)) {
    exclusive.release();
    check(matched != nullptr ? real.Mprobe(source, tag, comm, matched, &result)
                             : real.Probe(source, tag, comm, &result));
    exclusive.acquire();
    found = matched != nullptr || named == nullptr || describe_probed(*named, result);
  }
  while (!found) {
    found = probe_once(sought, named, matched, result);
    if (flag != nullptr) break;
    if (!found) let_others_in(exclusive);
  }
  if (flag != nullptr) *flag = static_cast<int>(found);
  if (!found || named == nullptr || matched == nullptr) return MPI_SUCCESS;
  Matched probed(Operation::Role::probe, sought, named, result, false);
  wait_for_result(probed.operation, exclusive);
  if (const auto payload = probed.operation.claimed) {
    set_bytes(result, size_of(*payload));
    runtime.claims[*matched] = {named, *payload};
  }
  return MPI_SUCCESS;
}

int post_matched(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* matched, MPI_Request* request) {
  const Exclusive exclusive;
  const bool nobody = matched == nullptr || *matched == MPI_MESSAGE_NO_PROC || *matched == MPI_MESSAGE_NULL;
  const Message message{buffer, count, type, nobody ? MPI_PROC_NULL : MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_NULL};
  const auto claim = nobody ? runtime.claims.end() : runtime.claims.find(*matched);
  Message staged = message;
  auto buffers = claim == runtime.claims.end() ? stage(staged, nullptr) : nullptr;
  const int code = GPURUN_RECEIVE(Imrecv, staged, matched, request);
  if (code == MPI_SUCCESS && buffers) track(*request, false, message, nullptr, std::move(buffers));
  if (code != MPI_SUCCESS || claim == runtime.claims.end()) return code;

  const Claim taken = runtime.claims.extract(claim).mapped();
  deliver(track(*request, false, message, taken.named.get(), nullptr), taken.payload);
  runtime.advance();
  return code;
}

int receive_matched(void* buffer, MPI_Count count, MPI_Datatype type, MPI_Message* matched, MPI_Status* status) {
  const Message message{buffer, count, type};
  Exclusive exclusive;
  const bool claimed = matched != nullptr && runtime.claims.contains(*matched);
  exclusive.release();
  if (!claimed && !may_be_on_device(message.elements())) return GPURUN_RECEIVE(Mrecv, message, matched, status);
  MPI_Request request{};
  check(post_matched(buffer, count, type, matched, &request));
  return wait(request, status);
}

int exchange(const Message& out, const Message& in, bool replace, MPI_Status*& status, Proceed proceed) {
  Exclusive exclusive;
  Communicator* named = session.bypass != nullptr ? runtime.communicators.find(in.comm) : nullptr;
  const bool as_it_is = may_block(named) && !either_on_device(out, in);
  exclusive.release();
  if (as_it_is) {
    MPI_Status own_status;
    MPI_Status& result = or_own(status, own_status);
    status = &result;
    const bool is_counted = named != nullptr && is_empty(out);
    if (is_counted) session.bypass->outbox.begin_empty();
    const int code = as_nested(proceed);
    status = nullptr;
    if (named == nullptr) return code;
    if (is_counted && has_matched(code)) count_empty(out);
    return finish_blocking(in, named, nullptr, result, code);
  }
  MPI_Request sending{};
  MPI_Request receiving{};
  post_both(out, in, replace, true, sending, receiving);
  const bool sends_first = waits_for_sender(sending);
  int sent = sends_first ? wait(sending, MPI_STATUS_IGNORE) : MPI_SUCCESS;
  const int code = wait(receiving, status);
  if (!sends_first) sent = wait(sending, MPI_STATUS_IGNORE);
  return code != MPI_SUCCESS ? code : sent;
}

int post_exchange(const Message& out, const Message& in, bool replace, MPI_Request* request, Proceed proceed) {
  Exclusive exclusive;
  const bool named = session.bypass != nullptr && runtime.communicators.find(in.comm) != nullptr;
  exclusive.release();
  if (!named && !either_on_device(out, in)) return as_nested(proceed);
  if (in.rank == MPI_PROC_NULL) return send(SendMode::standard, out, request);
  // It may be refused, which must come before the receive can match.
  if (out.rank != MPI_PROC_NULL) on_device(out.elements(), out.comm);
  MPI_Request sending{};
  post_both(out, in, replace, false, sending, *request);
  exclusive.acquire();
  Operation* receiving = runtime.operations.find(*request);
  (receiving != nullptr ? *receiving : track(*request, false, in, nullptr, nullptr)).companion = sending;
  return MPI_SUCCESS;
}

}  // namespace gpurun::pmpi
