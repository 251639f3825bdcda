#pragma once

#include "config/resolve.hpp"
#include "options.hpp"

namespace gpurun {

/// The settings for this host and this command line. The caller prints `warnings`.
config::Resolved resolve_settings(const Options& options, bool in_rank = false);

}  // namespace gpurun
