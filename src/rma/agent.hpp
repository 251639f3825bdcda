#pragma once

#include "core/region.hpp"
#include "shm/node.hpp"

/// A thread in each rank copies to and from the window memory that others cannot open, so that a passive target need
/// not call the MPI.
namespace gpurun::rma {

/// Throws std::system_error. Later calls do nothing.
void start_agent(shm::Node& node);

/// Copies `bytes` between `local` and the `remote` elements of a member, and waits.
void copy_through_agent(shm::Node& node, int member, const core::Region& remote, core::Context* remote_context,
                        const core::Region& local, int64_t bytes, bool writes);

}  // namespace gpurun::rma
