#include "device/finish_flag.hpp"

#include <chrono>
#include <map>

#include "device/pinned_pool.hpp"

namespace gpurun::device {
namespace {

struct alignas(4096) Page {
  std::atomic<uint32_t> word;
};

}  // namespace

FinishFlag::FinishFlag(const Context& context) : context_(context) {
  auto page = std::make_unique<Page>();
  if (!PinnedPool::shared().pin(page.get(), sizeof(Page), context)) return;
  const Context::Scope scope(context);
  CUdeviceptr address = 0;
  GPURUN_CUDA(cuMemHostGetDevicePointer, &address, page.get(), 0);
  last_.flag = address;
  reached_ = &page.release()->word;
}

FinishFlag& FinishFlag::of(const Context& context) {
  static std::mutex mutex;
  static auto& flags = *new std::map<const Context*, FinishFlag>;
  const std::scoped_lock lock(mutex);
  return flags.try_emplace(&context, context).first->second;
}

void FinishFlag::wait() {
  wait_after([](const Signal&) { return false; });
}

void FinishFlag::wait_after(FunctionRef<bool(const Signal&)> queue) {
  const Context::Scope scope(context_);
  std::unique_lock lock(mutex_);
  const uint32_t ticket = ++last_.ticket;
  const bool queued = queue(last_);
  const auto write = driver().write_in_stream;
  const bool signals =
      reached_ != nullptr &&
      (queued || (write != nullptr && write(context_.stream(), last_.flag, ticket, 0) == CUDA_SUCCESS));
  lock.unlock();
  if (!signals || !arrives_soon(ticket)) context_.wait();
}

// After that, the driver waits in the way that the program chose, and finds out if the work has failed.
bool FinishFlag::arrives_soon(uint32_t ticket) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (static_cast<int32_t>(reached_->load(std::memory_order_acquire) - ticket) < 0) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace gpurun::device
