#pragma once

#include "pmpi/operation.hpp"

/// Calls whose device buffers are replaced by host memory, as a rule says.
namespace gpurun::pmpi {

struct StagedCall {
  FunctionRef<void(HostBuffers&)> rule;
  Proceed proceed;

  /// Applies the rule. Null if no buffer is on a device.
  [[nodiscard]] std::shared_ptr<HostBuffers> stage(MPI_Comm comm) const {
    return device::loaded_driver() != nullptr ? apply_rule(comm) : nullptr;
  }
  [[nodiscard]] std::shared_ptr<HostBuffers> apply_rule(MPI_Comm comm) const;
};

int run_blocking(MPI_Comm comm, const StagedCall& call);
int run_with_request(MPI_Comm comm, Operation::Role role, MPI_Request* request, const StagedCall& call);
int run_persistent(MPI_Comm comm, MPI_Request* request, const StagedCall& call);

/// Copies `buffers`, if any, back when the request that a call has just given completes.
void finish_with(MPI_Request request, Operation::Role role, std::shared_ptr<HostBuffers> buffers);

}  // namespace gpurun::pmpi
