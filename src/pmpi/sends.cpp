#include "pmpi/sends.hpp"

#include "device/options.hpp"
#include "pmpi/all_ranks.hpp"
#include "pmpi/collectives.hpp"
#include "pmpi/completion.hpp"
#include "pmpi/far_sends.hpp"
#include "pmpi/matching.hpp"
#include "pmpi/own_request.hpp"
#include "pmpi/partitioned.hpp"
#include "pmpi/receives.hpp"
#include "pmpi/staged_call.hpp"

namespace gpurun::pmpi {
namespace {

template <class Call>
Call for_mode(SendMode mode, const Call& standard, const Call& synchronous, const Call& ready, const Call& buffered) {
  if (mode == SendMode::standard) return standard;
  return mode == SendMode::synchronous ? synchronous : mode == SendMode::ready ? ready : buffered;
}

// A count that fits an int goes to the plain call, which every MPI has.
#define GPURUN_SEND(standard, synchronous, ready, buffered, ...)                                     \
  (fits_int(message.count)                                                                           \
       ? for_mode(mode, real.standard, real.synchronous, real.ready, real.buffered)(                 \
             message.buffer, message.count, message.type, message.rank, message.tag, __VA_ARGS__)    \
       : for_mode(mode, real.standard##_c, real.synchronous##_c, real.ready##_c, real.buffered##_c)( \
             message.buffer, message.count, message.type, message.rank, message.tag, __VA_ARGS__))

int real_send(SendMode mode, const Message& message, MPI_Request* request) {
  return request == nullptr ? GPURUN_SEND(Send, Ssend, Rsend, Bsend, message.comm)
                            : GPURUN_SEND(Isend, Issend, Irsend, Ibsend, message.comm, request);
}

int real_send_init(SendMode mode, const Message& message, MPI_Request* request) {
  return GPURUN_SEND(Send_init, Ssend_init, Rsend_init, Bsend_init, message.comm, request);
}

std::optional<Located> device_payload(const Message& message) {
  return message.rank != MPI_PROC_NULL ? on_device(message.elements(), message.comm) : std::nullopt;
}

std::shared_ptr<HostBuffers> stage(Message& message, bool pinned) {
  auto buffers = std::make_shared<HostBuffers>(message.comm);
  if (!pinned) buffers->leave_unpinned();
  buffers->stage_anywhere(message.buffer, message.count, message.type, Use::read, Shape::packed, true);
  return buffers;
}

using Transfer = p2p::Outbox::Transfer;

enum class Caller { blocking, exchange, nonblocking };

/// Announces the payload and starts its match message, if the bypass can take it.
std::optional<Transfer> start_transfer(SendMode mode, const Message& message, Communicator* named,
                                       const Located& payload, Caller caller, MPI_Request* match_message) {
  core::slow_paths::blame(mode == SendMode::buffered ? SlowReason::no_gpu_path : why_far());
  if (named == nullptr || named->handle() == MPI_COMM_NULL || mode == SendMode::buffered) return std::nullopt;
  const int member = named->member_of(message.rank);
  if (member < 0 || message.tag < 0 || message.tag > session.bypass->highest_tag) return std::nullopt;
  p2p::Outbox& outbox = session.bypass->outbox;
  const p2p::Outbox::Route route{member, {named->context_id(), message.rank, message.tag}, named->own_rank()};
  const auto transfer =
      outbox.start(route, payload.region, caller == Caller::blocking, payload.type, caller == Caller::exchange);
  if (!transfer) return transfer;
  // A synchronous one tells the sender that its receiver is there.
  const bool synchronous = outbox.waits_for_receiver(*transfer) || mode == SendMode::synchronous;
  MPI_Request started = MPI_REQUEST_NULL;
  const int code =
      (synchronous ? real.Issend : real.Isend)(nullptr, 0, MPI_BYTE, message.rank, message.tag, message.comm, &started);
  // Since MPICH 4.1, a call that has failed gives success once the program's handler has returned.
  if (code != MPI_SUCCESS || started == MPI_REQUEST_NULL) {
    outbox.withdraw(*transfer);
    throw Raised{code};
  }
  outbox.hand_over(*transfer);
  *match_message = started;
  return transfer;
}

/// Keeps a match message or a counted empty one from being cancelled, and a transfer from being forgotten.
void track_counted(MPI_Request& request, std::optional<Transfer> transfer = {}, Communicator* named = nullptr,
                   bool to_oneself = false) {
  int complete = 0;
  // A synchronous send to another rank is never complete from the start.
  if (!transfer || to_oneself || !session.bypass->outbox.waits_for_receiver(*transfer))
    real.Request_get_status(request, &complete, MPI_STATUS_IGNORE);
  if (complete != 0 && !transfer) return;
  if (complete != 0) replace_completed(request);
  Operation& operation = runtime.operations.add(request, Operation::Role::send, false, named);
  operation.counted_on = true;
  operation.transfer = transfer;
}

int send_empty(SendMode mode, const Message& message, MPI_Request* request) {
  const Exclusive exclusive;
  session.bypass->outbox.begin_empty();
  const int code = real_send(mode, message, request);
  if (code == MPI_SUCCESS) count_empty(message);
  if (code == MPI_SUCCESS && request != nullptr) track_counted(*request);
  return code;
}

bool send_around_mpi(SendMode mode, const Message& message, const Located& payload, Caller caller,
                     MPI_Request* request) {
  core::slow_paths::blame(why_without_bypass());
  if (session.bypass == nullptr) return false;
  const Exclusive exclusive;
  Communicator* named = runtime.communicators.find(message.comm);
  const auto transfer = start_transfer(mode, message, named, payload, caller, request);
  if (transfer) track_counted(*request, transfer, named, message.rank == named->own_rank());
  return transfer.has_value();
}

int send_staged(SendMode mode, Message message, MPI_Request* request) {
  auto buffers = stage(message, true);
  buffers->fetch();
  return send_from_host(mode, message, std::move(buffers), request);
}

void count_empty_on(const Communicator& named, const Message& message) {
  const shm::Envelope envelope{named.context_id(), message.rank, message.tag};
  session.bypass->outbox.count_empty(envelope);
  runtime.channel.note_empty(envelope);
}

int wait_if_blocking(const MPI_Request* request, MPI_Request& started) {
  return request != nullptr ? MPI_SUCCESS : complete_one(Ask::wait, &started, nullptr, MPI_STATUS_IGNORE);
}

int send_with_care(SendMode mode, const Message& message, MPI_Request* request, Caller caller) {
  MPI_Request own_request{};
  MPI_Request* started = request != nullptr ? request : &own_request;
  if (is_empty(message)) {
    if (!session.threads) return send_empty(mode, message, request);
    const int code = send_empty(mode, message, started);
    return code != MPI_SUCCESS ? code : wait_if_blocking(request, *started);
  }
  const auto payload = device_payload(message);
  if (!payload) return real_send(mode, message, request);
  if (send_around_mpi(mode, message, *payload, caller, started) ||
      send_far(mode, message, *payload, caller != Caller::nonblocking, started))
    return wait_if_blocking(request, *started);
  return reaping(send_staged(mode, message, request));
}

void fetch_unlocked(HostBuffers& buffers, Exclusive& exclusive) {
  exclusive.release();
  buffers.fetch();
  exclusive.acquire();
}

int start_send(Operation& send, MPI_Request* request, Exclusive& exclusive) {
  if (!send.buffers) {
    session.bypass->outbox.begin_empty();
    const int code = real.Start(request);
    if (code == MPI_SUCCESS && send.named) count_empty_on(*send.named, send.message);
    send.counted_on = true;
    return code;
  }
  const Located payload = locate(send.message.elements(), MPI_COMM_NULL);
  const bool is_on_gpu = payload.region.context != nullptr;
  if (is_on_gpu)
    send.transfer = start_transfer(send.mode, send.message, send.named.get(), payload, Caller::nonblocking, &send.work);
  if (!send.transfer && !(is_on_gpu && start_far(send, payload, exclusive))) fetch_unlocked(*send.buffers, exclusive);
  send.counted_on = send.transfer || send.pieces;
  return send.counted_on ? MPI_SUCCESS : real.Start(request);
}

int start_one(MPI_Request* request, Exclusive& exclusive) {
  Operation* operation = runtime.operations.find(*request);
  if (operation == nullptr || operation->active) return real.Start(request);
  MPI_Request before = operation->work = *request;
  operation->forget_last_start();
  if (operation->partitions) operation->partitions->begin_round();
  if (operation->collective && start_within_node(*operation)) return MPI_SUCCESS;
  const bool is_send = operation->role == Operation::Role::send;
  if (!is_send && operation->buffers) fetch_unlocked(*operation->buffers, exclusive);
  const int code = is_send ? start_send(*operation, request, exclusive) : real.Start(request);
  // Open MPI gives a new handle for a send that it has buffered and not yet sent.
  if (*request != before) runtime.operations.rename(before, *request);
  operation->active = code == MPI_SUCCESS;
  if (operation->active && operation->role == Operation::Role::receive && operation->named) list_as_posted(*operation);
  return code;
}

}  // namespace

bool is_empty(const Message& message) {
  return session.bypass != nullptr && message.rank != MPI_PROC_NULL && bytes_of(message.count, message.type) == 0;
}

void count_empty(const Message& message) {
  const Communicator* named = runtime.communicators.find(message.comm);
  if (named != nullptr) count_empty_on(*named, message);
}

int send_from_host(SendMode mode, const Message& message, std::shared_ptr<HostBuffers> buffers, MPI_Request* request) {
  const int code = real_send(mode, message, request);
  if (code == MPI_SUCCESS && request != nullptr) finish_with(*request, Operation::Role::send, std::move(buffers));
  return code;
}

bool bypass_is_likely(const Message& message, Communicator* named) {
  if (named == nullptr || !device::options().ipc || session.bypass->large_came_plain) return false;
  if (bytes_of(message.count, message.type) <= large_message) return false;
  return message.rank == MPI_ANY_SOURCE ? named->on_one_node() : named->member_of(message.rank) >= 0;
}

int send(SendMode mode, const Message& message, MPI_Request* request) {
  return send_with_care(mode, message, request, request == nullptr ? Caller::blocking : Caller::nonblocking);
}

int send_in_exchange(const Message& message, MPI_Request* request) {
  return send_with_care(SendMode::standard, message, request, Caller::exchange);
}

int send_snapshot(const Message& message, MPI_Request* request) {
  const bool has_payload = message.rank != MPI_PROC_NULL && bytes_of(message.count, message.type) > 0;
  return has_payload ? send_staged(SendMode::standard, message, request) : send(SendMode::standard, message, request);
}

int send_init(SendMode mode, const Message& message, MPI_Request* request) {
  const bool on_gpu = device_payload(message).has_value();
  if (!on_gpu && !is_empty(message)) return real_send_init(mode, message, request);
  const Exclusive exclusive;
  Communicator* named = session.bypass != nullptr ? runtime.communicators.find(message.comm) : nullptr;
  Message staged = message;
  auto buffers = on_gpu ? stage(staged, !bypass_is_likely(message, named)) : nullptr;
  check(real_send_init(mode, staged, request));
  Operation& operation = runtime.operations.add(*request, Operation::Role::send, true, named);
  operation.buffers = std::move(buffers);
  operation.message = message;
  operation.type_hold = runtime.type_holds.hold(message.type);
  operation.mode = mode;
  return MPI_SUCCESS;
}

int start(int count, MPI_Request* requests) {
  Exclusive exclusive;
  if (requests == nullptr || count < 0) return real.Startall(count, requests);
  for (int index = 0; index < count; ++index) check(start_one(&requests[index], exclusive));
  return MPI_SUCCESS;
}

}  // namespace gpurun::pmpi
