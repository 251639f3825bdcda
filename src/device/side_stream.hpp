#pragma once

#include "device/context.hpp"

namespace gpurun::device {

/// A stream that follows no other, for copies whose data is known to be there. All of it throws DriverError.
class SideStream {
 public:
  explicit SideStream(const Context& context);
  static const SideStream& of(const Context& context);

  [[nodiscard]] void* stream() const { return stream_; }
  void copy(Address to, Address from, size_t bytes) const;
  void wait() const;

 private:
  const Context& context_;
  void* stream_;
};

}  // namespace gpurun::device
