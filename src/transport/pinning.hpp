#pragma once

#include "base/environment.hpp"

namespace gpurun::transport {

/// The variables that stop transports and MPIs from pinning CPUs by themselves. Those that `inherited` shows the user
/// to have an opinion on are left out.
Environment no_pinning_variables(const Environment& inherited);

}  // namespace gpurun::transport
