#pragma once

#include "config/settings.hpp"

namespace gpurun::device {

/// The `buffers.*` settings, as the launcher resolved them into variables.
const Settings::Buffers& options();

}  // namespace gpurun::device
