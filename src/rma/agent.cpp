#include "rma/agent.hpp"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/signals_blocked.hpp"
#include "core/copies.hpp"
#include "core/select.hpp"
#include "core/traffic.hpp"
#include "device/device_pool.hpp"
#include "device/options.hpp"

namespace gpurun::rma {
namespace {

using core::Packed;
using core::Region;
using shm::Mailbox;
using Answer = Mailbox::Answer;

void copy_now(const Region& region, Packed packed, int64_t first, int64_t bytes, bool unpacks) {
  core::Copies copies;
  unpacks ? copies.unpack(region, packed, bytes, first) : copies.pack(region, packed, bytes, first);
  copies.wait();
}

Answer carry_out(shm::Node& node, const Mailbox& request) {
  core::Layout layout;
  for (const core::Run& run : std::span(node.heap().at<core::Run>(request.runs), request.run_count))
    layout.append(core::Layout::of_bytes(run.length), run.offset, run.rows, run.stride);
  layout.finish(request.extent);
  const Region region = core::locate(request.base, request.count, layout);
  if (!request.is_on_gpu) {
    const auto block = node.host_memory.open(request.origin, request.host, request.bytes, region.context);
    copy_now(region, Packed::host(block.memory.get()), request.first, request.bytes, request.writes);
    return Answer::done;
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
  copy_now(region, {device::address_of(buffer), region.context, request.target.gpu != region.context->uuid()},
           request.first, request.bytes, request.writes);
  return Answer::done;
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
  Request(shm::Node& node, int member, const Region& remote, const Region& local, bool writes)
      : node_(node), mailbox_(node.member(member).mailbox), lock_(mailbox_.lock), local_(local) {
    const std::vector<core::Run>& runs = remote.layout->runs();
    mailbox_.runs = node.heap().take(runs.size() * sizeof(core::Run));
    std::ranges::copy(runs, node.heap().at<core::Run>(mailbox_.runs));
    mailbox_.run_count = std::ssize(runs);
    mailbox_.writes = writes;
    mailbox_.base = remote.base;
    mailbox_.count = remote.count;
    mailbox_.extent = remote.layout->extent();
    mailbox_.origin = node.self();
  }
  ~Request() { node_.heap().give_back(mailbox_.runs, mailbox_.run_count * sizeof(core::Run)); }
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
    if (mailbox_.writes) copy_now(local_, buffer, first, bytes, false);
    mailbox_.is_on_gpu = buffer.context != nullptr;
    mailbox_.first = first;
    mailbox_.bytes = bytes;
    mailbox_.answer = Answer::none;
    mailbox_.requests.count_up();
    while (mailbox_.answer == Answer::none) std::this_thread::yield();
    if (mailbox_.answer == Answer::failed) throw std::runtime_error("it has failed on the target");
    if (mailbox_.answer == Answer::out_of_reach) return false;
    if (!mailbox_.writes) copy_now(local_, buffer, first, bytes, true);
    return true;
  }

  shm::Node& node_;
  Mailbox& mailbox_;
  std::scoped_lock<shm::SpinLock> lock_;
  const Region& local_;
};

}  // namespace

void start_agent(shm::Node& node) {
  static std::once_flag started;
  std::call_once(started, [&] {
    const SignalsBlocked blocked;
    std::thread([&node] { serve(node); }).detach();
  });
}

void copy_through_agent(shm::Node& node, int member, const Region& remote, bool is_remote_on_gpu, const Region& local,
                        int64_t bytes, bool writes) {
  Request request(node, member, remote, local, writes);
  int64_t done = 0;
  const bool are_both_on_gpus = is_remote_on_gpu && local.context != nullptr && local.one_context;
  // Two small copies through host memory take less time than two kernels.
  if (are_both_on_gpus && static_cast<uint64_t>(bytes) > device::options().eager_limit &&
      !(shm::Node::time_sliced(*local.context) && core::is_not_worth_a_turn(bytes, device::options()))) {
    for (int64_t piece = 1; done < bytes && piece > 0; done += piece)
      piece = request.through_bounce_buffer(done, bytes - done);
  }
  while (done < bytes) done += request.through_host(done, bytes - done);
}

}  // namespace gpurun::rma
