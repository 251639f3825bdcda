#include "rma/agent.hpp"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/signals_blocked.hpp"
#include "core/fetch.hpp"
#include "core/select.hpp"
#include "core/traffic.hpp"
#include "device/device_pool.hpp"
#include "device/options.hpp"
#include "shm/prefetch.hpp"

namespace gpurun::rma {
namespace {

using core::Packed;
using core::Region;
using shm::Mailbox;
using Answer = Mailbox::Answer;

void copy_now(const Region& region, Packed packed, int64_t first, int64_t bytes, bool unpacks) {
  if (!unpacks) return core::Fetch(region, packed, bytes, first).wait();
  core::Copies copies;
  copies.unpack(region, packed, bytes, first);
  copies.wait();
}

Region elements_of(shm::Node& node, const Mailbox& request, core::Layout& layout) {
  if (request.run_count == 0) return core::stretch(request.base, request.count, core::Context::owning(request.base));
  for (const core::Run& run : std::span(node.heap().at<core::Run>(request.runs), request.run_count))
    layout.append(core::Layout::of_bytes(run.length), run.offset, run.rows, run.stride);
  layout.finish(request.extent);
  return core::locate(request.base, request.count, layout);
}

Answer copy_when_ready(const Mailbox& request, const Region& region, Packed buffer) {
  while (request.buffer == Mailbox::Buffer::filling) std::this_thread::yield();
  if (request.buffer == Mailbox::Buffer::abandoned) return Answer::failed;
  copy_now(region, buffer, request.first, request.bytes, request.writes);
  return Answer::done;
}

Answer carry_out(shm::Node& node, const Mailbox& request) {
  shm::prefetch(request);
  // Without a current context, each step would have to find one.
  std::optional<core::Context::Scope> scope;
  if (request.context != nullptr) scope.emplace(*request.context);
  core::Layout layout;
  const Region region = elements_of(node, request, layout);
  if (!request.is_on_gpu) {
    const auto block = node.host_memory.open(request.origin, request.host, request.bytes, region.context);
    return copy_when_ready(request, region, Packed::host(block.memory.get()));
  }
  // Only a kernel's writes are tested.
  if (region.context == nullptr || !region.one_context ||
      !node.peers.can_reach(request.origin, request.target, *region.context, device::Engine::kernel)) {
    return Answer::out_of_reach;
  }
  device::Mapping buffer;
  try {
    buffer = node.ipc_cache.open(request.origin, request.exported, *region.context);
  } catch (const device::DriverError& failure) {
    node.peers.note_failed_open(request.origin, request.target, *region.context, failure);
    return Answer::out_of_reach;
  }
  return copy_when_ready(request, region,
                         {device::address_of(buffer), region.context, request.target.gpu != region.context->uuid()});
}

[[noreturn]] void serve(shm::Node& node) {
  pthread_setname_np(pthread_self(), "gpurun-windows");
  Mailbox& mailbox = node.member(node.self()).mailbox;
  for (uint32_t served = 0;; ++served) {
    // Accesses come in bursts, and waking takes as long as a small copy.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (mailbox.requests.count() == served && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    mailbox.requests.wait_beyond(served);
    try {
      mailbox.answer = carry_out(node, mailbox);
    } catch (const std::exception& failure) {
      log::error(std::string("another rank's access to a window has failed: ") + failure.what());
      mailbox.answer = Answer::failed;
    }
  }
}

/// One access, for as long as it holds the mailbox.
class Request {
 public:
  Request(shm::Node& node, int member, const Region& remote, core::Context* remote_context, const Region& local,
          bool writes)
      : node_(node), mailbox_(node.member(member).mailbox), lock_(mailbox_.lock), local_(local), writes_(writes) {
    const std::span runs = remote.dense() ? std::span<const core::Run>() : remote.layout->runs();
    if (!runs.empty()) mailbox_.runs = node.heap().take(runs.size_bytes());
    std::ranges::copy(runs, node.heap().at<core::Run>(mailbox_.runs));
    mailbox_.run_count = std::ssize(runs);
    mailbox_.writes = writes;
    mailbox_.context = remote_context;
    mailbox_.base = runs.empty() ? remote.lowest() : remote.base;
    mailbox_.count = runs.empty() ? remote.bytes() : remote.count;
    mailbox_.extent = remote.layout->extent();
    mailbox_.origin = node.self();
  }
  ~Request() {
    if (mailbox_.run_count > 0) node_.heap().give_back(mailbox_.runs, mailbox_.run_count * sizeof(core::Run));
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  /// Both give how many bytes they have copied.
  int64_t through_bounce_buffer(int64_t first, int64_t bytes) {
    bytes = std::min(bytes, static_cast<int64_t>(device::options().device_pool / 2));
    const auto buffer = device::DevicePool::take(bytes, *local_.context);
    if (!buffer) return 0;
    mailbox_.exported = *buffer;
    node_.ipc_cache.admit(mailbox_.exported, shm::IpcCache::Owner::gpurun);
    mailbox_.target = node_.peers.target_in(*local_.context);
    if (!ask({buffer->address, local_.context}, first, bytes)) return 0;
    core::traffic::add(core::traffic::Path::bounce, bytes);
    return bytes;
  }

  int64_t through_host(int64_t first, int64_t bytes) {
    bytes = std::min(bytes, int64_t{4} << 20);
    const auto block = node_.host_memory.take(bytes, local_.context);
    mailbox_.host = block.place;
    ask(Packed::host(block.memory.get()), first, bytes);
    core::traffic::add(core::traffic::Path::shared_memory, bytes);
    return bytes;
  }

 private:
  bool ask(Packed buffer, int64_t first, int64_t bytes) {
    std::optional<core::Fetch> filling;
    if (writes_) filling.emplace(local_, buffer, bytes, first);
    mailbox_.is_on_gpu = buffer.context != nullptr;
    mailbox_.first = first;
    mailbox_.bytes = bytes;
    mailbox_.buffer.store(writes_ ? Mailbox::Buffer::filling : Mailbox::Buffer::ready, std::memory_order_relaxed);
    mailbox_.answer.store(Answer::none, std::memory_order_relaxed);
    mailbox_.requests.count_up();
    try {
      if (filling) filling->wait();
    } catch (const device::DriverError&) {
      wait_for_answer(Mailbox::Buffer::abandoned);
      throw;
    }
    wait_for_answer(Mailbox::Buffer::ready);
    if (mailbox_.answer == Answer::failed) throw std::runtime_error("it has failed on the target");
    if (mailbox_.answer == Answer::out_of_reach) return false;
    if (!writes_) copy_now(local_, buffer, first, bytes, true);
    return true;
  }

  void wait_for_answer(Mailbox::Buffer buffer) {
    mailbox_.buffer.store(buffer, std::memory_order_release);
    while (mailbox_.answer == Answer::none) std::this_thread::yield();
  }

  shm::Node& node_;
  Mailbox& mailbox_;
  std::scoped_lock<shm::SpinLock> lock_;
  const Region& local_;
  bool writes_;
};

}  // namespace

void start_agent(shm::Node& node) {
  static std::once_flag started;
  std::call_once(started, [&] {
    const SignalsBlocked blocked;
    std::thread([&node] { serve(node); }).detach();
  });
}

void copy_through_agent(shm::Node& node, int member, const Region& remote, core::Context* remote_context,
                        const Region& local, int64_t bytes, bool writes) {
  Request request(node, member, remote, remote_context, local, writes);
  int64_t done = 0;
  const bool are_both_on_gpus = remote_context != nullptr && local.context != nullptr && local.one_context;
  // Two small copies through host memory take less time than two kernels.
  if (are_both_on_gpus && static_cast<uint64_t>(bytes) > device::options().eager_limit &&
      !(shm::Node::time_sliced(*local.context) && core::is_not_worth_a_turn(bytes, device::options()))) {
    for (int64_t piece = 1; done < bytes && piece > 0; done += piece)
      piece = request.through_bounce_buffer(done, bytes - done);
  }
  while (done < bytes) done += request.through_host(done, bytes - done);
}

}  // namespace gpurun::rma
