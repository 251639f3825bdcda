#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "device/free_list.hpp"
#include "staging/envelope.hpp"
#include "staging/loan_credit.hpp"
#include "staging/region.hpp"

namespace gpurun::staging {

/// The payloads that this rank hands to others on its node, outside the MPI. One thread calls it at a time.
class Outbox {
 public:
  /// An offer of GPU memory, which the sender may not touch until `repaid`.
  using Loan = int;

  struct Offered {
    std::optional<Loan> loan;
    /// The send may wait for its receiver to come, as an MPI's does with a large payload.
    bool waits = false;
  };

  explicit Outbox(Node& node);

  /// Offers `region` to `member`, if there is a quicker way than the MPI's. The caller then sends a marker,
  /// and right after that calls `hand_over` for a loan.
  std::optional<Offered> offer(int member, const Envelope& envelope, const Region& region, bool blocking);
  void hand_over(Loan loan);
  void count_empty(const Envelope& envelope);
  /// Makes no more offers.
  void close();

  /// True once, when the memory is the sender's again. If the receiver takes too long, the payload is moved to host
  /// memory for it. So for a send that `waits`, ask only after the marker was matched.
  bool repaid(Loan loan);

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    Context* context = nullptr;
    bool lent = false;
    std::optional<size_t> arena_offset;
    std::optional<Clock::time_point> deadline;
  };

  std::optional<int> free_slot();
  bool place(int slot, int member, const Region& region, bool blocking);
  bool put_in_arena(int slot, const Region& region);
  bool lend(int slot, int member, const Region& region, size_t largest_allocation);
  /// Null where no arena is to be had.
  device::FreeList* arena_ranges(const Context& context);
  void open_arena(const Context& context);
  void take_back(int slot);
  /// Only the thread that calls the MPI may use the arena.
  void move_to_host(int slot, Offer::State from, bool tries_arena);
  bool start_spiller();

  Node& node_;
  Node::Member& self_;
  EmptyCounts empties_;
  LoanCredit credit_;
  std::array<Slot, Node::offer_slots> slots_;
  std::vector<int> used_;
  std::vector<int> unused_;
  uint64_t sequence_ = 0;
  std::byte* arena_ = nullptr;
  std::optional<device::FreeList> arena_ranges_;
  bool arena_tried_ = false;
  bool stream_was_idle_ = false;
  std::optional<bool> spiller_runs_;
};

}  // namespace gpurun::staging
