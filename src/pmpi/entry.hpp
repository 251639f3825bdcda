#pragma once

// All that the generated entry points call.
#include "pmpi/collective_rules.hpp"
#include "pmpi/collectives.hpp"
#include "pmpi/completion.hpp"
#include "pmpi/file_io.hpp"
#include "pmpi/lent_memory.hpp"
#include "pmpi/one_sided.hpp"
#include "pmpi/packing.hpp"
#include "pmpi/partitioned.hpp"
#include "pmpi/receives.hpp"
#include "pmpi/sends.hpp"
#include "pmpi/spawn.hpp"
#include "pmpi/window_access.hpp"
#include "pmpi/window_sync.hpp"
#include "pmpi/windows.hpp"

namespace gpurun::pmpi {

/// What gpurun would refuse goes to a CUDA-aware MPI as it came. A refusal comes before a call has had any effect.
template <class Body, class Unchanged>
int unless_refused(Body body, Unchanged unchanged) {
  try {
    return body();
  } catch (const core::Refusal&) {
    if (session.serves_trusted) throw;
  }
  return as_nested(unchanged);
}

inline constexpr auto never_deferred = [] { return Post(); };

/// Bindings may free such an array as soon as a nonblocking call has returned, which the MPIs put up with.
template <class Count>
std::vector<Count> copy_of_counts(const Count* counts, MPI_Comm comm) {
  return {counts, counts + Roles(comm).size};
}

using Entry = void (*)();

/// In the order of the table of calls.
const Entry* entries();

}  // namespace gpurun::pmpi
