#include "pmpi/hierarchy.hpp"

#include <numeric>

#include "pmpi/vote.hpp"

namespace gpurun::pmpi {
namespace {

// MPICH has 2,048 communicators, and nearly all should be the program's.
constexpr int most_hierarchies = 64;
std::atomic<int> hierarchies;

/// The communicator's ranks on this node. Where they are too many for one team, this rank's share of them.
std::vector<int> ranks_near(Communicator& named) {
  const Exclusive exclusive;
  std::vector<int> near;
  for (int rank = 0; rank < named.size(); ++rank) {
    if (named.member_of(rank) < 0 && rank != named.own_rank()) continue;
    if (near.size() == device::most_group_members && rank > named.own_rank()) break;
    if (near.size() == device::most_group_members) near.clear();
    near.push_back(rank);
  }
  return near;
}

std::optional<coll::NodeGroup> enter_group(Communicator& named, const std::vector<int>& near) {
  constexpr uint64_t hierarchical_calls = 2;
  if (session.node == nullptr || hierarchies >= most_hierarchies) return std::nullopt;
  const Exclusive exclusive;
  const auto place = static_cast<int>(std::ranges::find(near, named.own_rank()) - near.begin());
  std::vector<int> members(near.size());
  std::ranges::transform(near, members.begin(), [&](int rank) { return named.member_of(rank); });
  const uint64_t id = shm::mix(named.next_child(hierarchical_calls), near[0]);
  auto team = coll::Team::enter(*session.node, id, place, static_cast<int>(near.size()));
  if (!team) return std::nullopt;
  return coll::NodeGroup{*session.node, *session.engine, std::move(team), std::move(members), place};
}

std::shared_ptr<const MPI_Comm> split_off(MPI_Comm comm, int color, int key) {
  const std::shared_ptr<MPI_Comm> part(new MPI_Comm(MPI_COMM_NULL), [](MPI_Comm* unused) {
    if (*unused != MPI_COMM_NULL && !session.finalised) real.Comm_free(unused);
    delete unused;
  });
  check(real.Comm_split(comm, color, key, part.get()));
  return part;
}

}  // namespace

std::unique_ptr<Hierarchy> Hierarchy::build(Communicator& named) {
  MPI_Comm comm = named.handle();
  const std::vector<int> near = ranks_near(named);
  auto group = enter_group(named, near);
  const bool is_needless = std::ssize(near) == named.size();
  const auto [any_declines, any_lacks_threads] = vote(comm, !group || is_needless, !session.may_call_from_thread);
  if (any_declines != 0 || !group) return nullptr;
  std::vector<int> leaders(named.size());
  check(real.Allgather(near.data(), 1, MPI_INT, leaders.data(), 1, MPI_INT, comm));
  auto built = std::make_unique<Hierarchy>(coll::Nodes(leaders), std::move(*group));
  ++hierarchies;
  built->has_threads_ = any_lacks_threads == 0;
  const int place = built->group_.place;
  // A duplicate would call the program's attribute callbacks.
  built->whole_ = split_off(comm, 0, 0);
  built->rail_ = split_off(comm, place < built->nodes_.rails ? place : MPI_UNDEFINED, near[0]);
  return built;
}

Hierarchy::~Hierarchy() { --hierarchies; }

// An Allgather too is an MPI_Alltoallv, since MPICH 4.0 can fail in MPI_Allgatherv.
int Hierarchy::exchange_blocks(const coll::Call& call, const coll::Round& round, std::byte* outgoing,
                               std::byte* incoming) const {
  const bool is_alltoall = call.kind == coll::Kind::alltoall;
  std::vector<int> received = round.shares;
  std::vector<int> sent = round.shares;
  if (!is_alltoall) {
    const int node = nodes_.node_of[call.rank];
    std::ranges::fill(sent, round.shares[node]);
    sent[node] = received[node] = 0;
  }
  std::vector<int> places(received.size());
  std::exclusive_scan(received.begin(), received.end(), places.begin(), 0);
  const std::vector<int> starts = is_alltoall ? places : std::vector<int>(places.size());
  return real.Alltoallv(outgoing, sent.data(), starts.data(), MPI_BYTE, incoming, received.data(), places.data(),
                        MPI_BYTE, is_alltoall ? *whole_ : *rail_);
}

void Hierarchy::run(const coll::Call& call, MPI_Datatype type, MPI_Op op, coll::Idle idle) {
  using coll::Kind;
  const int root = nodes_.node_of[call.root];
  const auto extent = static_cast<int>(call.reduction.extent());
  const auto call_mpi = [&](const coll::Round& round, std::byte* outgoing, std::byte* incoming) {
    const auto bytes = static_cast<int>(round.bytes);
    if (call.kind == Kind::allreduce) return real.Allreduce(outgoing, incoming, bytes / extent, type, op, *rail_);
    if (call.kind == Kind::reduce) return real.Reduce(outgoing, incoming, bytes / extent, type, op, root, *rail_);
    if (call.kind == Kind::bcast)
      return real.Bcast(round.outgoing.empty() ? incoming : outgoing, bytes, MPI_BYTE, root, *rail_);
    if (call.kind != Kind::reduce_scatter) return exchange_blocks(call, round, outgoing, incoming);
    std::vector<int> counts = round.shares;
    for (int& count : counts) count /= extent;
    return real.Reduce_scatter(outgoing, incoming, counts.data(), type, op, *rail_);
  };
  const auto exchange = [&](const coll::Round& round, std::byte* outgoing, std::byte* incoming) {
    if (call_mpi(round, outgoing, incoming) != MPI_SUCCESS)
      throw std::runtime_error("the MPI has failed between nodes");
  };
  try {
    coll::run_hierarchical(call, coll::plan_hierarchical(call, nodes_, session.network_piece), group_, exchange, idle);
  } catch (const std::exception&) {
    vote(*whole_, true);
    throw;
  }
  // This rank's result may hold what a failed one gave.
  if (vote(*whole_, false)[0] != 0) throw std::runtime_error("it has failed on another rank");
}

}  // namespace gpurun::pmpi
