#include "pmpi/communicator.hpp"

#include <numeric>
#include <thread>
#include <vector>

#include "base/environment.hpp"
#include "base/variables.hpp"
#include "pmpi/errors.hpp"
#include "pmpi/late_vote.hpp"
#include "pmpi/runtime.hpp"

namespace gpurun::pmpi {
namespace {

using shm::mix;

constexpr uint64_t world_id = 1;

// Whether a communicator that has been freed lives on until its nonblocking collectives have ended.
#if defined(OPEN_MPI) || defined(MPI_ABI_VERSION)
constexpr bool keeps_freed_communicators = false;
#else
constexpr bool keeps_freed_communicators = true;
#endif

bool names_communicators() { return session.node != nullptr || session.all_ranks; }

void learn_highest_tag(MPI_Comm comm) {
  int* highest = nullptr;
  int found = 0;
  real.Comm_get_attr(comm, MPI_TAG_UB, static_cast<void*>(&highest), &found);
  if (found != 0 && session.bypass != nullptr) session.bypass->highest_tag = *highest;
}

template <class Name>
int name_after(MPI_Comm parent, const MPI_Comm* made, Proceed proceed, Name name) {
  const int code = proceed();
  if (!names_communicators() || code != MPI_SUCCESS) return code;
  const Exclusive exclusive;
  Communicator* known = runtime.communicators.find(parent);
  if (known == nullptr) return code;
  const uint64_t child = name(*known);
  if (*made != MPI_COMM_NULL) runtime.communicators.add(*made, child);
  return code;
}

}  // namespace

uint64_t name_of_members(MPI_Comm comm, int count) {
  MPI_Group group{};
  int size = 0;
  check(real.Comm_group(comm, &group));
  check(real.Group_size(group, &size));
  std::vector<int> ranks(std::min(size, count));
  std::vector<int> in_world(ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  check(real.Group_translate_ranks(group, static_cast<int>(ranks.size()), ranks.data(),
                                   runtime.communicators.world_group(), in_world.data()));
  real.Group_free(&group);
  return std::accumulate(in_world.begin(), in_world.end(), uint64_t{1}, mix);
}

Communicator::~Communicator() {
  if (group_ && !session.finalised) real.Group_free(&*group_);
  if (to_free && !session.finalised) real.Comm_free(&*to_free);
}

[[gnu::noinline]] void CommunicatorHold::destroy(Communicator* unused) {
  const Nested nested;
  delete unused;
}

void Communicators::add(MPI_Comm comm, uint64_t context_id) {
  last_used_ = nullptr;
  table_[comm] = new Communicator(comm, context_id);
}

Communicator* Communicators::look_up(MPI_Comm comm) {
  const auto found = table_.find(comm);
  return found != table_.end() ? last_used_ = found->second.get() : nullptr;
}

void Communicators::use_world_group(std::optional<MPI_Group> group) {
  if (!group) check(real.Comm_group(MPI_COMM_WORLD, &group.emplace()));
  world_group_ = *group;
}

void Communicators::add_world() {
  int rank = 0;
  check(real.Comm_rank(MPI_COMM_WORLD, &rank));
  add(MPI_COMM_WORLD, world_id);
  add(MPI_COMM_SELF, mix(0, rank));
  learn_highest_tag(MPI_COMM_WORLD);
}

void Communicators::remove(Communicator& freed) {
  freed.refresh_members();
  MPI_Comm former = std::exchange(freed.handle_, MPI_COMM_NULL);
  freed.team_.reset();
  if (look_up(former) == &freed) table_.erase(former);
  last_used_ = nullptr;
}

void Communicator::refresh_members() {
  if (!group_) {
    check(real.Comm_group(handle_, &group_.emplace()));
    check(real.Group_size(*group_, &size_));
    check(real.Comm_rank(handle_, &own_rank_));
  }
  if (session.node == nullptr) return;
  const shm::Node& node = *session.node;
  const int count = node.member_count();
  bool all_written = true;
  for (int member = members_seen_; member < count; ++member) {
    const int in_world = node.member(member).world_rank_plus_one - 1;
    int rank = MPI_UNDEFINED;
    if (in_world >= 0)
      check(real.Group_translate_ranks(runtime.communicators.world_group(), 1, &in_world, *group_, &rank));
    if (rank != MPI_UNDEFINED) members_[rank] = member;
    all_written = all_written && in_world >= 0;
    if (all_written) members_seen_ = member + 1;
  }
}

int Communicator::member_of(int rank) {
  refresh_members();
  const auto found = members_.find(rank);
  return found != members_.end() ? found->second : -1;
}

int Communicator::world_rank_of(int rank) {
  refresh_members();
  check(real.Group_translate_ranks(group_.value(), 1, std::array{rank}.data(), runtime.communicators.world_group(),
                                   &rank));
  return rank;
}

bool Communicator::on_one_node() {
  refresh_members();
  return std::ssize(members_) == size_;
}

const std::vector<int>& Communicator::node_members() {
  if (!node_members_.empty()) return node_members_;
  // Others may still be on their way out of MPI_Init, or may run without gpurun.
  if (context_id_ == world_id && !session.spans_nodes && !std::exchange(has_awaited_members_, true) &&
      number_variable<int>(variables::local_size) == size_) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
    for (; !on_one_node() && std::chrono::steady_clock::now() < deadline; std::this_thread::yield())
      runtime.make_mpi_progress();
  }
  for (int rank = 0; rank < size_ && on_one_node(); ++rank) node_members_.push_back(members_[rank]);
  return node_members_;
}

// All members of any other have joined by now, because they made it together.
coll::Team* Communicator::seek_team() {
  has_sought_team_ = true;
  const bool may_be_on_one_node = on_one_node() || context_id_ == world_id;
  if (session.node != nullptr && may_be_on_one_node && size_ <= device::most_group_members)
    team_ = coll::Team::enter(*session.node, context_id_, own_rank_, size_);
  return team_.get();
}

int name_copy(MPI_Comm parent, const MPI_Comm* made, Proceed proceed) {
  return name_after(parent, made, proceed, [](Communicator& known) { return known.next_child(0); });
}

// The parts of one split have different first members.
int name_part(MPI_Comm parent, const MPI_Comm* made, Proceed proceed) {
  return name_after(parent, made, proceed, [&](Communicator& known) {
    return mix(known.next_child(0), *made != MPI_COMM_NULL ? name_of_members(*made, 1) : 0);
  });
}

int name_group(MPI_Comm parent, int tag, const MPI_Comm* made, Proceed proceed) {
  return name_after(parent, made, proceed, [&](Communicator& known) {
    return *made != MPI_COMM_NULL ? known.next_child(mix(name_of_members(*made, INT32_MAX), tag)) : 0;
  });
}

int name_from_group(const char* tag, const MPI_Comm* made, Proceed proceed) {
  const int code = as_nested(proceed);
  if (!names_communicators() || code != MPI_SUCCESS || *made == MPI_COMM_NULL) return code;
  const Exclusive exclusive;
  const std::string_view text(tag);
  const uint64_t makers = std::accumulate(text.begin(), text.end(), name_of_members(*made, INT32_MAX), mix);
  runtime.communicators.add(*made, runtime.communicators.next_root(makers));
  learn_highest_tag(*made);
  return code;
}

// Intel MPI crashes where a synchronous send, as a match message may be, meets a receive on a communicator that has
// been freed.
int free_communicator(MPI_Comm* freed, Proceed proceed) {
  if (!is_intel_mpi() || session.node == nullptr || freed == nullptr) return forget_communicator(freed, proceed);
  return forget_communicator(freed, [&]() -> int {
    Exclusive exclusive;
    Communicator* known = runtime.communicators.find(*freed);
    if (known == nullptr || !known->has_requests()) {
      exclusive.release();
      return proceed();
    }
    known->to_free = std::exchange(*freed, MPI_COMM_NULL);
    return MPI_SUCCESS;
  });
}

// Attribute callbacks may still use the communicator while it is freed, and afterwards another thread may
// be given the same handle. So its id goes late, and only if that handle still has it.
int forget_communicator(const MPI_Comm* freed, Proceed proceed) {
  if (!names_communicators() || freed == nullptr) return proceed();
  Exclusive exclusive;
  const CommunicatorHold known = runtime.communicators.find(*freed);
  if (known) known->on_one_node();
  const bool may_have_votes = known && known->agreement;
  exclusive.release();
  if (may_have_votes && !keeps_freed_communicators) end_open_votes(*freed);
  const int code = proceed();
  exclusive.acquire();
  if (known && code == MPI_SUCCESS) runtime.communicators.remove(*known);
  return code;
}

}  // namespace gpurun::pmpi
