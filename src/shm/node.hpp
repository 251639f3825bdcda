#pragma once

#include <array>
#include <atomic>
#include <string>

#include "shm/control_block.hpp"
#include "shm/descriptor.hpp"
#include "shm/host_memory.hpp"
#include "shm/ipc_cache.hpp"
#include "shm/mailbox.hpp"
#include "shm/peers.hpp"
#include "shm/reclaimer.hpp"
#include "shm/shared_file.hpp"

namespace gpurun::shm {

/// What the ranks of one job on one node share. A rank joins by itself, and waits for no other.
class Node {
 public:
  static constexpr int most_members = 512;
  static constexpr int most_contexts = 16;
  static constexpr int most_kept_allocations = 1024;
  static constexpr int descriptor_slots = 256;
  static constexpr uint64_t largest_eager_pool = uint64_t{16} << 20;

  struct Member {
    /// One more than the world rank, so that zero means "not written yet".
    std::atomic<int> world_rank_plus_one;
    /// False where the MPI moves its messages by itself.
    bool takes_messages;
    std::atomic<uint64_t> gpu;
    /// It writes no more descriptors, so its empty messages need no counting.
    std::atomic<bool> closed;
    std::atomic<bool> has_no_context;
    /// For each other member, whether this one has failed to reach its GPU memory.
    std::array<std::atomic<bool>, most_members> cannot_import_from;
    uint64_t eager_pool_bytes;
    /// Counted up for each descriptor of this member that is revoked.
    Futex revocations;
    Reclaimer::Answers reclaims;
    Mailbox mailbox;
    /// Counted up before each really empty message that it sends.
    alignas(64) std::atomic<uint64_t> empties_begun;
    /// Counted up after a bit is set in `announcements`, which has one for each sender and slot.
    alignas(64) std::atomic<uint64_t> announced;
    alignas(64) std::array<std::array<std::atomic<uint64_t>, descriptor_slots / 64>, most_members> announcements;
    std::array<Descriptor, descriptor_slots> descriptors;
    /// One for each of its contexts.
    std::array<device::FlagPage, most_contexts> flags;
    /// The ids of its allocations that others may keep open.
    std::array<std::atomic<uint64_t>, most_kept_allocations> kept;
  };

  /// Null if there is no shared memory to be had, with the reason under `--verbose`.
  static Node* join(const std::string& job, int world_rank, bool takes_messages = true);

  /// A further member in this process, so that threads can stand for ranks.
  [[nodiscard]] Node* add_member(int world_rank) const { return new Node(file_, shared_, world_rank, true); }

  /// True if `context` takes turns on its GPU with another rank's.
  static bool time_sliced(const device::Context& context);
  /// Tells the other ranks that this one has device memory, and where.
  static void note_use_of(const device::Context& context);

  /// True if every other rank is known to use the GPU of `context`.
  [[nodiscard]] bool all_share_gpu_of(const device::Context& context) const;
  /// True if some of them are known to use different GPUs.
  [[nodiscard]] bool use_several_gpus(std::span<const int> members) const;
  /// Whether a member's GPU has come that far. It never will once it `has_failed`.
  [[nodiscard]] bool has_passed(device::Fence fence) const {
    return fence.page == 0 || page_of(fence).has_reached(fence.ticket);
  }
  [[nodiscard]] bool has_failed(device::Fence fence) const { return fence.page != 0 && page_of(fence).has_failed; }
  /// Counted up whenever an allocation leaves a member's `kept`.
  [[nodiscard]] std::atomic<uint64_t>& retirements() const { return shared_->retirements; }

  [[nodiscard]] Reclaimer::Shared& reclaims() const { return shared_->reclaims; }
  /// False while no match message can come from any member.
  [[nodiscard]] bool has_gpu_users() const { return shared_->has_gpu_users.load(std::memory_order_relaxed); }
  [[nodiscard]] int self() const { return self_; }
  [[nodiscard]] int member_count() const { return std::min(shared_->member_count.load(), most_members); }
  [[nodiscard]] Member& member(int index) const { return shared_->members[index]; }
  [[nodiscard]] const SharedFile& file() const { return file_; }
  /// Where in the file a member keeps the payloads that it sends through host memory.
  static uint64_t eager_pool_offset(int member);
  /// Takes pages of the file that nobody else has.
  uint64_t allocate(size_t bytes);

  [[nodiscard]] Heap& heap() const { return shared_->heap; }
  [[nodiscard]] Directory& directory() const { return shared_->directory; }
  /// The first member's `buffers.staged_limit`, since all must leave the same collectives to the MPI.
  [[nodiscard]] int64_t staged_limit() const { return staged_limit_; }

  IpcCache ipc_cache{*this};
  Reclaimer reclaimer{*this};
  Peers peers{*this};
  HostMemory host_memory{*this};

 private:
  struct Shared {
    std::atomic<int> member_count;
    std::atomic<bool> has_gpu_users;
    std::atomic<uint64_t> allocated;
    std::atomic<uint64_t> retirements;
    Reclaimer::Shared reclaims;
    std::atomic<int64_t> staged_limit_plus_one;
    alignas(64) Directory directory;
    std::array<Member, most_members> members;
    Heap heap;
  };

  Node(const SharedFile& file, Shared* shared, int world_rank, bool takes_messages);
  [[nodiscard]] const device::FlagPage& page_of(device::Fence fence) const {
    return shared_->members[(fence.page - 1) / most_contexts].flags[(fence.page - 1) % most_contexts];
  }

  const SharedFile& file_;
  Shared* shared_;
  int self_;
  int64_t staged_limit_;
};

}  // namespace gpurun::shm
