#pragma once

#include <unordered_map>
#include <variant>

#include "core/task.hpp"
#include "pmpi/communicator.hpp"
#include "pmpi/host_buffers.hpp"
#include "pmpi/type_holds.hpp"

namespace gpurun::pmpi {

enum class SendMode { standard, synchronous, ready, buffered };

/// The arguments of a send or a receive.
struct Message {
  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;
  int rank;
  int tag;
  MPI_Comm comm;

  [[nodiscard]] Elements elements() const { return {buffer, count, type}; }
};

class IncomingPieces;
class OutgoingPieces;
class Partitions;
struct PersistentCollective;
struct ReceiveList;

/// What a match message stands for: data on this node, or on another.
using Payload = std::variant<p2p::Arrival, std::shared_ptr<IncomingPieces>>;

/// What gpurun keeps beside one of the MPI's requests.
struct Operation {
  enum class Role { other, collective, collective_io, send, receive, probe };

  /// How the MPI completed it.
  struct Outcome {
    MPI_Status status;
    bool failed;
  };

  /// False for an entry that the table only keeps for the next request with this handle.
  bool in_use = false;
  Role role = Role::other;
  bool persistent = false;
  bool active = false;
  /// The request that does the work. A persistent send that is bypassed has its match message's here.
  MPI_Request work{};
  std::shared_ptr<HostBuffers> buffers;
  /// An error of gpurun's own finding, for the call that completes the request.
  int error = MPI_SUCCESS;

  Message message{};
  CommunicatorHold named;
  TypeHolds::Hold type_hold;

  std::shared_ptr<PersistentCollective> collective;
  std::shared_ptr<Partitions> partitions;

  SendMode mode{};
  /// It is a match message, or an empty message that was counted.
  bool counted_on = false;
  std::optional<p2p::Outbox::Transfer> transfer;
  std::shared_ptr<OutgoingPieces> pieces;
  /// The send of an MPI_Isendrecv, or the MPI's request for a deferred collective.
  std::optional<MPI_Request> companion;
  /// Owns the arrays that the MPI was given for that collective.
  std::shared_ptr<void> arguments;

  /// Its place among the posted receives, until it is known what it has matched.
  ReceiveList* list = nullptr;
  Operation* earlier = nullptr;
  Operation* later = nullptr;
  uint64_t sequence = 0;

  std::optional<Outcome> outcome;
  /// `work` is a completed request of gpurun's own, which stands for `outcome`.
  bool replayed = false;
  /// Brings the result to the program's memory.
  std::shared_ptr<core::Task> task;
  /// The task has been made, or none is needed.
  bool is_copying = false;
  /// The size of the payload that came in place of a match message.
  std::optional<int64_t> delivered;
  /// For a probe, what is behind the message that it has matched.
  std::optional<Payload> claimed;

  /// For the next start of a persistent request.
  void forget_last_start() {
    error = MPI_SUCCESS;
    outcome.reset();
    replayed = is_copying = false;
    task.reset();
    delivered.reset();
  }
};

/// The side table. Requests stay the MPI's own handles.
class Operations {
 public:
  using Detached = std::unordered_map<MPI_Request, Operation>::node_type;

  Operation* find(MPI_Request request) {
    if (in_use_ == 0) return nullptr;
    if (request == latest_request_ && latest_ != nullptr) return latest_->in_use ? latest_ : nullptr;
    Entry* entry = recent(request);
    if (entry == nullptr || entry->first != request) entry = look_up(request);
    return entry != nullptr && entry->second.in_use ? &entry->second : nullptr;
  }

  [[gnu::always_inline]] Operation& add(MPI_Request request, Operation::Role role, bool persistent,
                                        Communicator* named = nullptr) {
    if (request != latest_request_ || latest_ == nullptr) {
      Entry*& entry = recent(request);
      if (entry == nullptr || entry->first != request) entry = &look_up_or_insert(request);
      latest_ = &entry->second;
      latest_request_ = request;
    }
    Operation& added = *latest_;
    if (!std::exchange(added.in_use, true)) ++in_use_;
    added.role = role;
    added.persistent = persistent;
    added.active = !persistent;
    added.work = request;
    added.named = named;
    return added;
  }
  /// It must not be among the posted receives.
  void erase(Operation& operation);
  /// The same, for a receive into host memory that nothing has looked at.
  void erase_plain(Operation& receive) {
    receive.in_use = false;
    receive.named = nullptr;
    --in_use_;
    limit_unused();
  }
  /// Takes it out of the table. It stays where it is for as long as the result lives.
  Detached detach(Operation& operation);
  void rename(MPI_Request before, MPI_Request after);

 private:
  using Entry = std::pair<const MPI_Request, Operation>;

  static constexpr size_t unused_allowance = 1024;
  static constexpr int recent_bits = 6;

  Entry*& recent(MPI_Request request) {
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return recent_[std::hash<MPI_Request>()(request) * golden_ratio >> (64 - recent_bits)];
  }
  Entry* look_up(MPI_Request request);
  Entry& look_up_or_insert(MPI_Request request);
  void limit_unused() {
    if (table_.size() > 2 * in_use_ + unused_allowance) drop_unused();
  }
  void drop_unused();

  /// MPIs reuse handles, so entries outlast their requests. That spares each host receive an insertion and a removal.
  std::unordered_map<MPI_Request, Operation> table_;
  /// A cache of the table, whose own search takes a division.
  std::array<Entry*, 1 << recent_bits> recent_{};
  /// The last to be added, which a program with one receive at a time finds without even a hash.
  Operation* latest_ = nullptr;
  MPI_Request latest_request_{};
  size_t in_use_ = 0;
};

}  // namespace gpurun::pmpi
