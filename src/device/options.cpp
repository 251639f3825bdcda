#include "device/options.hpp"

#include "config/table.hpp"

namespace gpurun::device {

const Settings::Buffers& options() {
  static const Settings::Buffers resolved = config::settings_from_variables().buffers;
  return resolved;
}

}  // namespace gpurun::device
