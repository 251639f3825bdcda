#include "device/finish_flag.hpp"

#include "base/registry.hpp"
#include "device/cuda/driver.hpp"
#include "device/kernels.hpp"
#include "device/pinned_pool.hpp"

namespace gpurun::device {
namespace {

std::mutex flags_mutex;
std::span<FlagPage> shared_pages;
uint32_t first_page;
uint32_t pages_taken;
std::atomic<bool> is_sharing;

}  // namespace

FinishFlag& FinishFlag::of(const Context& context) {
  static constinit Registry<const Context*, FinishFlag> flags;
  return flags.of(&context, context);
}

void FinishFlag::share(std::span<FlagPage> pages, uint32_t first) {
  const std::scoped_lock lock(flags_mutex);
  shared_pages = pages;
  first_page = first;
  is_sharing = true;
}

void FinishFlag::prepare_page() {
  if (page_number_ == 0 && is_sharing) {
    // A page that others cannot see would tell them that there is nothing to wait for.
    const std::scoped_lock lock(flags_mutex);
    last_ = {};
    page_ = pages_taken < shared_pages.size() ? &shared_pages[pages_taken] : nullptr;
    if (page_ != nullptr) page_number_ = first_page + pages_taken++;
  } else if (page_ == nullptr) {
    page_ = new FlagPage{};
  }
  if (last_.flag != 0 || page_ == nullptr || !PinnedPool::shared().pin(page_, sizeof *page_, context_)) return;
  last_.flag = Context::reach_pinned(reinterpret_cast<Address>(&page_->reached)).value_or(0);
}

Event FinishFlag::record() {
  return record_after([](const Signal&) { return false; });
}

Event FinishFlag::record_after(FunctionRef<bool(const Signal&)> queue) {
  const Context::Scope scope(context_);
  std::unique_lock lock(mutex_);
  prepare_page();
  const uint32_t ticket = ++last_.ticket;
  const bool queued = queue(last_);
  const auto write = driver().write_in_stream;
  if (last_.flag != 0 &&
      (queued || (write != nullptr && write(stream_of(context_), last_.flag, ticket, 0) == CUDA_SUCCESS))) {
    return {context_, *page_, {page_number_, ticket}};
  }
  lock.unlock();
  context_.wait();
  return {};
}

// Synchronising a busy default stream would wait for the program's other streams too. Real work on gpurun's stream
// waits for the default stream alone, which one of the driver's own events there does not.
Event FinishFlag::record_default_stream(Address memory) {
  if (context_.default_stream_is_idle()) return {};
  return record_after([&](const Signal& signal) {
    // A copy engine behind a kernel and its flag would slow all later questions, until the next kernel.
    if (signal.flag != 0 && context_.was_running_kernel()) {
      const Address sink = signal.flag - offsetof(FlagPage, reached) + offsetof(FlagPage, sink);
      Kernels::if_loaded(context_)->queue(CopyJob{{sink}, {sink}, {1}, 1, false, signal});
      return true;
    }
    static char pageable_sink;
    context_.copy(reinterpret_cast<Address>(signal.flag != 0 ? &page_->sink : &pageable_sink), memory, 1);
    return false;
  });
}

}  // namespace gpurun::device
