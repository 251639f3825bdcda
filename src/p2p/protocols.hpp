#pragma once

#include <memory>
#include <optional>

#include "core/region.hpp"
#include "core/select.hpp"
#include "p2p/credit.hpp"
#include "p2p/progress_thread.hpp"
#include "pipeline/engine.hpp"
#include "shm/node.hpp"

/// The sending halves of the protocols within a node. Each says where the receiver will find the payload, or declines.
/// None waits, and one that throws has given back what it took.
namespace gpurun::p2p {

/// What the protocols keep between messages.
struct Sender {
  Sender(shm::Node& joined, pipeline::Engine& shared) : node(joined), engine(shared), progress_thread(joined, held) {}

  /// Whether `member` may be given GPU memory to read.
  bool can_share_gpu_memory_with(int member);
  /// Whether a payload may be left on the GPU for its receiver.
  bool may_wait_on_gpu(const core::Region& payload);

  shm::Node& node;
  pipeline::Engine& engine;
  HeldCopies held;
  ProgressThread progress_thread;
  Credit credit;
};

struct Outgoing {
  const core::Region& payload;
  int member;
  bool is_blocking = false;
  /// It is nonblocking, but its caller waits for it before returning.
  bool is_in_exchange = false;
  bool takes_any_allocation = false;
  std::shared_ptr<const void> layout_owner{};
  /// Its burst would overflow the pool, so even an allocation that is used only once is opened.
  bool overflows_pool = false;
};

struct Placement {
  shm::Descriptor::State state;
  uint64_t offset = 0;
  device::Export exported{};
  device::Event written{};
  /// Held until the receiver has read it.
  std::shared_ptr<const void> memory{};
  /// For a pipelined one, whose shared call is at `offset` in the heap.
  std::shared_ptr<pipeline::Schedule> schedule{};
};

/// Copies it to shared pinned memory.
std::optional<Placement> place_eager(Sender& sender, const Outgoing& message);
/// Leaves it where it is, for the receiver to read through CUDA IPC.
std::optional<Placement> place_zero_copy(Sender& sender, const Outgoing& message);
/// Copies it to a bounce buffer on its GPU, which the receiver reads in the same way.
std::optional<Placement> place_in_bounce_buffer(Sender& sender, const Outgoing& message);
/// Passes it through bounce buffers in pieces, so that it may be of any size.
std::optional<Placement> place_pipelined(Sender& sender, const Outgoing& message);

inline auto placer_of(core::Protocol protocol) {
  // In the order of Protocol, after staging.
  constexpr std::array placers{place_eager, place_zero_copy, place_in_bounce_buffer, place_pipelined};
  return placers.at(static_cast<size_t>(protocol) - 1);
}

}  // namespace gpurun::p2p
