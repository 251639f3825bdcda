// Point-to-point programs.
#include <algorithm>
#include <cstring>

#include "programs/buffers/differential/pass.hpp"

namespace {

struct Pending {
  std::vector<MPI_Request> requests;
  std::vector<bool> is_receive;

  MPI_Request* add(bool receive) {
    is_receive.push_back(receive);
    return &requests.emplace_back(MPI_REQUEST_NULL);
  }
};

/// Programs do not clear a status, and a call need not set all of it.
MPI_Status unset_status() {
  MPI_Status status;
  std::memset(&status, 0xab, sizeof status);
  return status;
}

/// Completes all requests by one of the Wait and Test calls, and gives their statuses.
std::vector<MPI_Status> complete(Pass& pass, std::vector<MPI_Request>& requests) {
  const int count = static_cast<int>(requests.size());
  std::vector<MPI_Status> statuses(count, unset_status());
  std::vector<MPI_Status> found(count + 1, unset_status());
  std::vector<int> indices(count + 1);
  int flag = 0;
  int failures = 0;
  const int way = pass.own.below(9);
  if (way == 0) failures += MPI_Waitall(count, requests.data(), statuses.data());
  while (way == 1 && flag == 0) failures += MPI_Testall(count, requests.data(), &flag, statuses.data());
  for (int index = count - 1; way >= 2 && way <= 4 && index >= 0; --index) {
    MPI_Request* request = &requests[index];
    for (flag = 0; way == 2 && flag == 0;) failures += MPI_Test(request, &flag, &statuses[index]);
    for (flag = 0; way == 3 && flag == 0;) failures += MPI_Request_get_status(*request, &flag, &statuses[index]);
    if (way != 2) failures += MPI_Wait(request, way == 3 ? MPI_STATUS_IGNORE : &statuses[index]);
  }
  for (int done = 0; way >= 5 && done != MPI_UNDEFINED;) {
    flag = 1;
    if (way == 5) failures += MPI_Waitsome(count, requests.data(), &done, indices.data(), found.data());
    if (way == 6) failures += MPI_Testsome(count, requests.data(), &done, indices.data(), found.data());
    if (way == 7) failures += MPI_Waitany(count, requests.data(), indices.data(), found.data());
    if (way == 8) failures += MPI_Testany(count, requests.data(), indices.data(), &flag, found.data());
    if (way >= 7) done = flag == 0 ? 0 : indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
    for (int each = 0; done != MPI_UNDEFINED && each < done; ++each) statuses[indices[each]] = found[each];
  }
  pass.note("completion " + std::to_string(way), failures);
  return statuses;
}

void start_send(Pass& pass, Pending& pending, std::string name, int elements, int target, int tag, bool may_block) {
  const Data data = pass.data(elements);
  const int form = pass.own.below(may_block ? 3 : 2);
  if (form == 2)
    return static_cast<void>(pass.call(name, data.buffer, Count{data.count}, data.type, target, tag, pass.comm));
  name = form == 1 ? name + "_init" : "I" + std::string(1, static_cast<char>(std::tolower(name[0]))) + name.substr(1);
  MPI_Request* request = pending.add(false);
  pass.call(name, data.buffer, Count{data.count}, data.type, target, tag, pass.comm, request);
  if (form == 1) pass.call("Start", request);
}

void start_receive(Pass& pass, Pending& pending, int elements, int source, bool any_source, int tag, bool may_block) {
  const int form = pass.own.below(may_block ? 7 : 3);
  const bool truncated = form == 3 && elements > 1 && pass.own.one_in(5);
#ifndef OPEN_MPI
  // MPICH 5.0 may not report the truncation of a small message that MPI_ANY_SOURCE has matched.
  any_source = any_source && !truncated;
#endif
  if (any_source) source = MPI_ANY_SOURCE;
  // Open MPI 4 writes all of a large message that is too long, so the margin must hold the rest.
  const int room = truncated ? elements - 1 : elements + pass.own.pick({0, 0, 1, elements});
  const Data data = pass.data(room, 1, !truncated);
  if (pass.own.one_in(3)) tag = MPI_ANY_TAG;
  MPI_Status status = unset_status();
  MPI_Message message{};
  int found = 0;
  if (form <= 2) {
    MPI_Request* request = pending.add(true);
    pass.call(form == 2 ? "Recv_init" : "Irecv", data.buffer, Count{data.count}, data.type, source, tag, pass.comm,
              request);
    if (form == 2) pass.call("Startall", 1, request);
    return;
  }
  const bool polls = pass.own.one_in(2);
  while (form == 4 && polls && found == 0) MPI_Iprobe(source, tag, pass.comm, &found, &status);
  while (form >= 5 && polls && found == 0) MPI_Improbe(source, tag, pass.comm, &found, &message, &status);
  if (form == 4 && !polls) MPI_Probe(source, tag, pass.comm, &status);
  if (form >= 5 && !polls) MPI_Mprobe(source, tag, pass.comm, &message, &status);
  if (form >= 4) pass.note_status(status);
  if (form <= 4) pass.call("Recv", data.buffer, Count{data.count}, data.type, source, tag, pass.comm, &status);
  if (form == 5) pass.call("Mrecv", data.buffer, Count{data.count}, data.type, &message, &status);
  if (form == 6) pass.call("Imrecv", data.buffer, Count{data.count}, data.type, &message, pending.add(true));
  if (!truncated) pass.note_status(status);
}

}  // namespace

// All ranks go through one list of messages in order, so that any of them may block.
void point_to_point(Pass& pass) {
  Pending pending;
  const bool one_source = pass.shared.one_in(2);
  for (int left = 1 + pass.shared.below(12); left > 0; --left) {
    const int source = one_source ? 0 : pass.shared.below(pass.size);
    const int target = one_source && pass.shared.one_in(2) ? pass.size - 1 : pass.shared.below(pass.size);
    const int tag = pass.shared.below(2);
    const int elements = pass.shared.one_in(4) ? 0 : pass.draw_elements();
    const std::string name = pass.shared.pick<const char*>({"Send", "Send", "Send", "Ssend", "Bsend", "Rsend"});
    const bool ready = name == "Rsend";
    const bool any_source = one_source && pass.own.one_in(2) && Pass::has_any_source;
    if (pass.rank == target)
      start_receive(pass, pending, elements, source, any_source, tag, source != target && !ready);
    if (ready) MPI_Barrier(pass.comm);
    if (pass.rank == source) start_send(pass, pending, name, elements, target, tag, source != target);
  }
  const std::vector<MPI_Status> statuses = complete(pass, pending.requests);
  for (size_t index = 0; index < statuses.size(); ++index) {
    if (pending.is_receive[index]) pass.note_status(statuses[index]);
    if (pending.requests[index] != MPI_REQUEST_NULL) pass.call("Request_free", &pending.requests[index]);
  }
}

void exchange(Pass& pass) {
  const bool ring = pass.shared.one_in(2);
  const int peers = pass.size;
  const int target = ring || pass.rank + 1 < peers ? (pass.rank + 1) % peers : MPI_PROC_NULL;
  const int source = ring || pass.rank > 0 ? (pass.rank + peers - 1) % peers : MPI_PROC_NULL;
  for (int left = 3; left > 0; --left) {
    const int elements = pass.draw_elements();
    const Data out = pass.data(elements);
    const Data in = pass.data(elements + pass.own.below(2));
    MPI_Status status = unset_status();
    MPI_Request request{};
    // MPICH 4.0 mishandles MPI_PROC_NULL and derived types in MPI_Isendrecv, and gives it no status.
    const int form = pass.own.below(Pass::has_mpi4() && ring && pass.plain ? 4 : 2);
    const auto both = [&](const char* name, auto* result) {
      pass.call(name, out.buffer, Count{out.count}, out.type, target, 5, in.buffer, Count{in.count}, in.type, source, 5,
                pass.comm, result);
    };
    const auto replace = [&](const char* name, auto* result) {
      pass.call(name, out.buffer, Count{out.count}, out.type, target, 5, source, 5, pass.comm, result);
    };
    if (form == 0) both("Sendrecv", &status);
    if (form == 1) replace("Sendrecv_replace", &status);
    if (form == 2) both("Isendrecv", &request);
    if (form == 3) replace("Isendrecv_replace", &request);
    form >= 2 ? static_cast<void>(pass.call("Wait", &request, MPI_STATUS_IGNORE)) : pass.note_status(status);
  }
}
