#pragma once

#include "config/resolve.hpp"

namespace gpurun::api {

/// The settings as the gpurun command would resolve them for this program. Read once; throws `Error` while they are
/// bad.
const config::Resolved& resolved_settings();

}  // namespace gpurun::api
