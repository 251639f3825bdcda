#include "pmpi/staged_call.hpp"

#include "pmpi/completion.hpp"

namespace gpurun::pmpi {

std::shared_ptr<HostBuffers> StagedCall::apply_rule(MPI_Comm comm) const {
  HostBuffers buffers(comm);
  rule(buffers);
  return buffers.empty() ? nullptr : std::make_shared<HostBuffers>(std::move(buffers));
}

int run_blocking(MPI_Comm comm, const StagedCall& call) {
  const auto buffers = call.stage(comm);
  if (buffers) buffers->fetch();
  const int code = then_reap(call.proceed);
  if (buffers && code == MPI_SUCCESS) buffers->store_and_wait();
  return code;
}

int run_with_request(MPI_Comm comm, Operation::Role role, MPI_Request* request, const StagedCall& call) {
  auto buffers = call.stage(comm);
  if (buffers) buffers->fetch();
  const int code = call.proceed();
  // Collective I/O is tracked on host memory too, since a wait of gpurun's may come to test it.
  const bool is_tracked = buffers || role == Operation::Role::collective_io;
  if (is_tracked && code == MPI_SUCCESS) finish_with(*request, role, std::move(buffers));
  return code;
}

int run_persistent(MPI_Comm comm, MPI_Request* request, const StagedCall& call) {
  auto buffers = call.stage(comm);
  // MPICH 4.0 reads some buffers here already.
  if (buffers) buffers->fetch();
  const int code = call.proceed();
  if (!buffers || code != MPI_SUCCESS) return code;
  const Exclusive exclusive;
  runtime.operations.add(*request, Operation::Role::collective, true).buffers = std::move(buffers);
  return code;
}

// Requests that are complete from the start may all have one handle, so they are never stored.
void finish_with(MPI_Request request, Operation::Role role, std::shared_ptr<HostBuffers> buffers) {
  Exclusive exclusive;
  int complete = 0;
  real.Request_get_status(request, &complete, MPI_STATUS_IGNORE);
  if (complete != 0) {
    exclusive.release();
    if (buffers) buffers->store_and_wait();
    return;
  }
  runtime.operations.add(request, role, false).buffers = std::move(buffers);
}

}  // namespace gpurun::pmpi
