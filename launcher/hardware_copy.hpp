#pragma once

#include "base/descriptor.hpp"
#include "rank/node.hpp"

namespace gpurun {

/// The hardware as the launching gpurun has read it, for its ranks on the same node. It lasts as long as this object.
class HardwareCopy {
 public:
  HardwareCopy(const rank::Hardware& hardware, const std::string& launch_id);

  /// What a rank gives to `read`.
  [[nodiscard]] std::string path() const;
  /// Nothing if the rank cannot see it, and so has to read the hardware itself.
  static std::optional<rank::Hardware> read(const std::string& path, const std::string& launch_id);

 private:
  Descriptor file_;
};

}  // namespace gpurun
