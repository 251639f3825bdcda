#include "device/side_stream.hpp"

#include "base/registry.hpp"
#include "device/cuda/driver.hpp"

namespace gpurun::device {

SideStream::SideStream(const Context& context) : context_(context) {
  const Context::Scope scope(context);
  stream_ = make_urgent_stream(CU_STREAM_NON_BLOCKING);
}

const SideStream& SideStream::of(const Context& context) {
  static constinit Registry<const Context*, SideStream> streams;
  return streams.of(&context, context);
}

void SideStream::copy(Address to, Address from, size_t bytes) const {
  const Context::Scope scope(context_);
  GPURUN_CUDA(cuMemcpyAsync, to, from, bytes, static_cast<CUstream>(stream_));
}

void SideStream::wait() const {
  const Context::Scope scope(context_);
  GPURUN_CUDA(cuStreamSynchronize, static_cast<CUstream>(stream_));
}

}  // namespace gpurun::device
