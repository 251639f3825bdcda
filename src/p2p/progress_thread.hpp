#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <thread>

#include "core/region.hpp"
#include "p2p/held_copies.hpp"
#include "shm/node.hpp"

namespace gpurun::p2p {

/// Spills the payloads of revoked descriptors to the shared file, so that a receiver which cannot read one on the GPU
/// gets it even while its sender computes, or waits inside the MPI. For the same reason it makes overdue held copies.
class ProgressThread {
 public:
  ProgressThread(shm::Node& node, HeldCopies& held) : node_(node), self_(node.member(node.self())), held_(held) {}
  ~ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  /// False if it cannot run.
  bool start();
  /// Call it before the descriptor in this slot is announced.
  void note_source(int slot, const core::Region& payload) {
    const std::scoped_lock lock(mutex_);
    sources_[slot] = payload;
  }
  /// Call it after one of this member's descriptors has been revoked, or held for too long.
  static void wake(shm::Node::Member& member);

 private:
  void serve();
  void spill(int slot);

  shm::Node& node_;
  shm::Node::Member& self_;
  HeldCopies& held_;
  std::mutex mutex_;
  std::array<core::Region, shm::Node::descriptor_slots> sources_;
  std::optional<bool> runs_;
  std::atomic<bool> is_ending_ = false;
  std::thread thread_;
};

}  // namespace gpurun::p2p
