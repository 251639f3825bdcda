#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "p2p/protocols.hpp"

namespace gpurun::p2p {

/// The payloads that this rank hands to others on its node, outside the MPI. No call waits for another rank or for the
/// GPU. One thread calls it at a time.
class Outbox {
 public:
  /// A payload on its way. Its memory is the sender's again once `is_released`.
  using Transfer = int;

  struct Route {
    int member;
    /// With the receiver's rank.
    shm::Envelope envelope;
    int own_rank;
  };

  Outbox(shm::Node& node, pipeline::Engine& engine);

  /// Announces `payload` by the first protocol that takes it; nothing if it is to be staged. The caller then sends a
  /// match message, and calls `hand_over`, or `withdraw` if it could not.
  std::optional<Transfer> start(const Route& route, const core::Region& payload, bool is_blocking,
                                std::shared_ptr<const void> layout_owner = {}, bool is_in_exchange = false);
  void hand_over(Transfer transfer);
  void withdraw(Transfer transfer);
  /// Whether the send may wait for its receiver to come, as an MPI's does with a large payload.
  [[nodiscard]] bool waits_for_receiver(Transfer transfer) const;
  /// Whether its receiver gets nothing until `is_released` is asked, which then depends on no other rank.
  [[nodiscard]] bool waits_for_sender(Transfer transfer) const;
  /// Call it when the program waits or tests for anything.
  void end_burst() {
    if (sender_.held.has_burst() && !sender_.held.end_burst()) ProgressThread::wake(self_);
  }
  void set_burst_gap(HeldCopies::Clock::duration gap) { sender_.held.set_longest_gap(gap); }

  /// True once. Throws once if the transfer has failed.
  bool is_released(Transfer transfer);
  /// Moves the payload to host memory, if this has been asked for too long. For a send that `waits_for_receiver`, ask
  /// only after its match message was matched.
  void revoke_if_late(Transfer transfer);

  /// Call the first before, and the second after, each really empty message.
  void begin_empty() { ++self_.empties_begun; }
  void count_empty(const shm::Envelope& envelope);

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    int member = 0;
    bool is_released = false;
    bool is_read_on_gpu = false;
    device::Event written;
    std::shared_ptr<const void> memory;
    std::shared_ptr<pipeline::Schedule> pieces;
    std::optional<Clock::time_point> deadline;
    core::Region payload{};
    /// What the copy behind `written` reads, or a held copy's layout.
    std::shared_ptr<const void> copied_memory{};
  };

  /// The nonblocking sends within some sizes that are started together.
  struct Burst {
    int64_t above = 0;
    int64_t up_to;
    int64_t bytes = 0;
    int64_t last_bytes = 0;

    [[nodiscard]] int64_t counted(int64_t size) const { return size > above && size <= up_to ? size : 0; }
  };

  /// Gives how many bytes it is likely to have in the end.
  int64_t add_to(Burst& burst, int64_t bytes);
  [[nodiscard]] int64_t unread_bytes_for(int member) const;
  std::optional<Placement> place(Outgoing message);
  void reclaim_slots();
  [[nodiscard]] bool has_been_read(int slot) const;
  void revoke(int slot);
  void cancel_pieces(int slot);

  Sender sender_;
  shm::Node::Member& self_;
  std::vector<core::Rule> rules_;
  shm::EmptyCounts empties_;
  std::array<Slot, shm::Node::descriptor_slots> slots_;
  std::vector<int> used_;
  std::vector<int> unused_;
  /// False while no used slot is released, as in the middle of a burst.
  bool may_reclaim_ = false;
  uint64_t sequence_ = 0;
  Burst short_sends_;
  Burst long_sends_;
};

}  // namespace gpurun::p2p
