#pragma once

// All that the generated entry points call.
#include "pmpi/collective_rules.hpp"
#include "pmpi/completion.hpp"
#include "pmpi/file_io.hpp"
#include "pmpi/group_calls.hpp"
#include "pmpi/lent_memory.hpp"
#include "pmpi/one_sided.hpp"
#include "pmpi/packing.hpp"
#include "pmpi/receives.hpp"
#include "pmpi/sends.hpp"

namespace gpurun::pmpi {

using Entry = void (*)();

/// In the order of the table of calls.
const Entry* entries();

}  // namespace gpurun::pmpi
