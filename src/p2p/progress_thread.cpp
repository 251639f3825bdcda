#include "p2p/progress_thread.hpp"

#include <pthread.h>

#include <system_error>

#include "base/log.hpp"
#include "base/signals_blocked.hpp"
#include "core/copies.hpp"
#include "core/traffic.hpp"

namespace gpurun::p2p {

using State = shm::Descriptor::State;

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  is_ending_ = true;
  wake(self_);
  thread_.join();
}

bool ProgressThread::start() {
  if (runs_) return *runs_;
  const SignalsBlocked blocked;
  try {
    thread_ = std::thread([this] { serve(); });
  } catch (const std::system_error& failure) {
    log::explain_once("ipc", std::string("CUDA IPC is not used: no thread can be started: ") + failure.what());
  }
  return runs_.emplace(thread_.joinable());
}

void ProgressThread::wake(shm::Node::Member& member) { member.revocations.count_up(); }

void ProgressThread::serve() {
  pthread_setname_np(pthread_self(), "gpurun-progress");
  for (uint32_t seen = self_.revocations.count(); !is_ending_; seen = self_.revocations.count()) {
    held_.copy_if_overdue();
    for (int slot = 0; slot < shm::Node::descriptor_slots; ++slot) spill(slot);
    self_.revocations.wait_beyond(seen);
  }
}

void ProgressThread::spill(int slot) {
  shm::Descriptor& descriptor = self_.descriptors[slot];
  State revoked = State::revoked;
  if (!descriptor.state.compare_exchange_strong(revoked, State::being_moved)) return;
  try {
    std::unique_lock lock(mutex_);
    const core::Region source = sources_[slot];
    lock.unlock();
    descriptor.offset = node_.allocate(descriptor.bytes);
    const auto spilled = node_.file().map(descriptor.offset, descriptor.bytes);
    core::Copies copies;
    copies.pack(source, core::Packed::host(spilled.get()), descriptor.bytes);
    copies.wait();
    core::traffic::add(core::traffic::Path::shared_memory, descriptor.bytes);
    descriptor.state = State::spilled;
  } catch (const std::exception& failure) {
    log::error(std::string("a message cannot be moved to host memory: ") + failure.what());
    descriptor.fail();
  }
}

}  // namespace gpurun::p2p
