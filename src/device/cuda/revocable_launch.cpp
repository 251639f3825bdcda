#include "device/revocable_launch.hpp"

#include <chrono>

#include "base/registry.hpp"
#include "device/cuda/driver.hpp"

namespace gpurun::device {
namespace {

// About what the copies through host memory take, and three times what a kernel does.
constexpr auto patience = std::chrono::microseconds(25);
// Tickets then begin anew, since one that had wrapped round could meet an old revocation.
constexpr uint32_t last_ticket = 1000;

Address address_of(const void* memory) { return reinterpret_cast<Address>(memory); }

/// As two rows, which go to a copy engine and so wait neither for a turn nor for room on the GPU.
void copy_in_halves(Address to, const void* from, int64_t bytes, const Context& context) {
  if (!context.copy_rows({to, bytes / 2}, {address_of(from), bytes / 2}, bytes / 2, 2))
    throw DriverError("cuMemcpy2DAsync", CUDA_ERROR_INVALID_VALUE);
}

}  // namespace

RevocableLaunch* RevocableLaunch::in(const Context& context) {
  static constinit Registry<const Context*, RevocableLaunch> launches;
  RevocableLaunch& launch = launches.of(&context, context);
  return launch.is_set_up_ || launch.set_up() ? &launch : nullptr;
}

bool RevocableLaunch::set_up() try {
  const std::scoped_lock lock(mutex_);
  if (is_set_up_ || !setting_up_.is_open()) return is_set_up_;
  setting_up_.pause();
  const Context::Scope scope(context_);
  if (stream_ == nullptr) stream_ = make_urgent_stream(CU_STREAM_NON_BLOCKING);
  if (signal_.gate == 0) signal_.gate = Context::allocate(sizeof(Gate)).value_or(0);
  memory_ = PinnedPool::shared().take(sizeof(Words), context_);
  signal_.flag = PinnedPool::is_pinned(memory_) ? Context::reach_pinned(address_of(memory_.get())).value_or(0) : 0;
  if (signal_.gate == 0 || signal_.flag == 0) return false;
  clear();
  return is_set_up_ = true;
} catch (const DriverError&) {
  return false;
}

void RevocableLaunch::clear() {
  const Context::Scope scope(context_);
  on_host_ = new (memory_.get()) Words{.flag = signal_.ticket};
  copy_in_halves(signal_.gate, &on_host_->gate, sizeof(Gate), context_);
  context_.wait();
  on_host_->flag = signal_.ticket = 0;
}

bool RevocableLaunch::run(FunctionRef<void(const Signal&)> queue) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const auto has_ended = [&] { return on_host_->flag.load(std::memory_order_acquire) == signal_.ticket; };
  if (!lock || !has_ended()) return false;
  if (signal_.ticket == last_ticket) clear();
  ++signal_.ticket;
  try {
    queue(signal_);
  } catch (const DriverError&) {
    // Some may have been launched, and none gives the signal.
    revoke();
    const Context::Scope scope(context_);
    if (const auto write = driver().write_in_stream)
      write(static_cast<CUstream>(stream_), signal_.flag, signal_.ticket, 0);
    throw;
  }
  for (const auto deadline = std::chrono::steady_clock::now() + patience; !has_ended();) {
    if (std::chrono::steady_clock::now() > deadline) return !revoke();
  }
  return true;
}

/// False if it came too late for all blocks.
bool RevocableLaunch::revoke() {
  const Context::Scope scope(context_);
  Gate& gate = on_host_->gate;
  gate.revoked[0] = gate.revoked[1] = signal_.ticket;
  copy_in_halves(signal_.gate + offsetof(Gate, revoked), gate.revoked, sizeof gate.revoked, context_);
  fetch_gate();
  if (gate.started != signal_.ticket) return true;
  GPURUN_CUDA(cuStreamSynchronize, static_cast<CUstream>(stream_));
  fetch_gate();
  return gate.skipped == signal_.ticket;
}

void RevocableLaunch::fetch_gate() {
  context_.copy(address_of(&on_host_->gate), signal_.gate, sizeof(Gate));
  context_.wait();
}

}  // namespace gpurun::device
