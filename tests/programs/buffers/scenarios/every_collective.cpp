// Each collective on large buffers, with the MPI on host memory as the oracle. Any number of ranks.
#include <algorithm>
#include <array>
#include <functional>
#include <sstream>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

/// With a request, it starts the nonblocking form. Both buffers have `count` ints for each rank, or for two neighbours.
using Collective = std::function<void(void* out, void* in, int count, MPI_Request* request)>;

#define EITHER(blocking, nonblocking, ...) \
  (request == nullptr ? MPI_##blocking(__VA_ARGS__) : MPI_##nonblocking(__VA_ARGS__, request))
#define COLLECTIVE(name, ...)                                                                        \
  {                                                                                                  \
    name, [](void* out [[maybe_unused]], void* in, int count, MPI_Request* request) { __VA_ARGS__; } \
  }

MPI_Comm ring() {
  static MPI_Comm made = [] {
    const std::array sides{(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    const std::array turned{sides[1], sides[0]};
    const std::array weights{1, 1};
#ifdef MPICH
    // It swaps the blocks of two edges between the same ranks.
    const int degree = ranks > 2 ? 2 : 1;
#else
    const int degree = 2;
#endif
    MPI_Comm graph{};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, sides.data(), weights.data(), degree, turned.data(),
                                   weights.data(), MPI_INFO_NULL, 0, &graph);
    return graph;
  }();
  return made;
}

/// `factor` times each rank, or else times one. They outlive a nonblocking call.
const int* for_each_rank(int factor, bool times_rank) {
  static std::map<std::pair<int, bool>, std::vector<int>> kept;
  std::vector<int>& numbers = kept[{factor, times_rank}];
  while (std::ssize(numbers) < ranks) numbers.push_back(factor * (times_rank ? static_cast<int>(numbers.size()) : 1));
  return numbers.data();
}

const std::map<std::string, Collective>& collectives() {
#define BLOCKS out, count, MPI_INT, in, count, MPI_INT
#define VARYING for_each_rank(count, false), for_each_rank(count, true), MPI_INT
#define OPERANDS(numbers) out, in, numbers, MPI_INT, MPI_SUM
  static const std::map<std::string, Collective> all {
    COLLECTIVE("Bcast", EITHER(Bcast, Ibcast, in, count * ranks, MPI_INT, 0, MPI_COMM_WORLD)),
        COLLECTIVE("Gather", EITHER(Gather, Igather, BLOCKS, ranks - 1, MPI_COMM_WORLD)),
        COLLECTIVE("Gatherv", EITHER(Gatherv, Igatherv, out, count, MPI_INT, in, VARYING, 0, MPI_COMM_WORLD)),
        COLLECTIVE("Scatter", EITHER(Scatter, Iscatter, BLOCKS, 0, MPI_COMM_WORLD)),
        COLLECTIVE("Scatterv", EITHER(Scatterv, Iscatterv, out, VARYING, in, count, MPI_INT, 0, MPI_COMM_WORLD)),
        COLLECTIVE("Allgather", EITHER(Allgather, Iallgather, BLOCKS, MPI_COMM_WORLD)),
        COLLECTIVE("Allgatherv", EITHER(Allgatherv, Iallgatherv, out, count, MPI_INT, in, VARYING, MPI_COMM_WORLD)),
        COLLECTIVE("Alltoall", EITHER(Alltoall, Ialltoall, BLOCKS, MPI_COMM_WORLD)),
        COLLECTIVE("Alltoall in place", out = MPI_IN_PLACE; EITHER(Alltoall, Ialltoall, BLOCKS, MPI_COMM_WORLD)),
        COLLECTIVE("Alltoallv", EITHER(Alltoallv, Ialltoallv, out, VARYING, in, VARYING, MPI_COMM_WORLD)),
        COLLECTIVE("Neighbor_allgather", EITHER(Neighbor_allgather, Ineighbor_allgather, BLOCKS, ring())),
        COLLECTIVE("Neighbor_alltoall", EITHER(Neighbor_alltoall, Ineighbor_alltoall, BLOCKS, ring())),
        COLLECTIVE("Reduce", EITHER(Reduce, Ireduce, OPERANDS(count * ranks), ranks - 1, MPI_COMM_WORLD)),
        COLLECTIVE("Allreduce", EITHER(Allreduce, Iallreduce, OPERANDS(count * ranks), MPI_COMM_WORLD)),
        COLLECTIVE("Allreduce in place", out = MPI_IN_PLACE;
                   EITHER(Allreduce, Iallreduce, OPERANDS(count * ranks), MPI_COMM_WORLD)),
        COLLECTIVE("Reduce_scatter",
                   EITHER(Reduce_scatter, Ireduce_scatter, OPERANDS(for_each_rank(count, false)), MPI_COMM_WORLD)),
        COLLECTIVE("Reduce_scatter_block",
                   EITHER(Reduce_scatter_block, Ireduce_scatter_block, OPERANDS(count), MPI_COMM_WORLD)),
        COLLECTIVE("Scan", EITHER(Scan, Iscan, OPERANDS(count), MPI_COMM_WORLD)),
        COLLECTIVE("Exscan in place", out = MPI_IN_PLACE; EITHER(Exscan, Iexscan, OPERANDS(count), MPI_COMM_WORLD)),
  };
  return all;
}

struct Buffers {
  Buffers(int count, Kind kind)
      : out(count * std::max(ranks, 2), 7 * rank, kind), in(count * std::max(ranks, 2), -1000 * rank, kind) {}

  Ints out;
  Ints in;
};

void expect_as_on_host(const std::string& name, const Buffers& buffers, int count) {
  const Buffers oracle(count, Kind::host);
  collectives().at(name)(oracle.out.data(), oracle.in.data(), count, nullptr);
  // The standard leaves the first rank's result open.
  const bool agrees = buffers.in.read<int>() == oracle.in.read<int>() || (rank == 0 && name.starts_with("Exscan"));
  expect(agrees && buffers.out.count_from(7 * rank), name.c_str(), __FILE__, __LINE__);
}

void run_each(Kind kind, int count) {
  for (const auto& [name, collective] : collectives()) {
    const Buffers buffers(count, kind);
    collective(buffers.out.data(), buffers.in.data(), count, nullptr);
    expect_as_on_host(name, buffers, count);
  }
}

void run_all_at_once(Kind kind, int count, const std::function<void(std::vector<MPI_Request>&)>& finish) {
  ring();
  std::map<std::string, Buffers> buffers;
  std::vector<MPI_Request> requests;
  for (const auto& [name, collective] : collectives()) {
    const Buffers& own = buffers.try_emplace(name, count, kind).first->second;
    collective(own.out.data(), own.in.data(), count, &requests.emplace_back());
  }
  finish(requests);
  for (const auto& [name, own] : buffers) expect_as_on_host(name, own, count);
}

void wait_last_first(std::vector<MPI_Request>& requests) {
  for (size_t index = requests.size(); index-- > 0;) MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

// Odd, so that slices and pieces have tails.
constexpr int block = 100003;

}  // namespace

SCENARIO(every_collective) { run_each(Kind::plain, block); }

SCENARIO(every_collective_on_other_memory) {
  for (const Kind kind : {Kind::pooled, Kind::mapped, Kind::managed}) run_each(kind, block);
}

SCENARIO(every_collective_at_once) {
  for (const Kind kind : {Kind::plain, Kind::pooled}) run_all_at_once(kind, block, wait_last_first);
}

SCENARIO(every_collective_with_one_host_rank) {
  for (const int on_host : {0, ranks - 1}) run_each(rank == on_host ? Kind::host : Kind::plain, block);
}

// Short enough to be fused through bounce buffers, which some ranks need and others do not.
SCENARIO(every_short_collective_on_mixed_memory) {
  for (const int count : {601, 8192}) {
    run_each(Kind::pooled, count);
    for (const int pooled : {0, ranks - 1}) run_each(rank == pooled ? Kind::pooled : Kind::plain, count);
  }
}

SCENARIO(every_collective_with_small_blocks) { run_all_at_once(Kind::plain, 601, wait_last_first); }

// The rank with host memory comes last, so the others have decided for it.
SCENARIO(every_collective_with_a_late_host_rank) {
  const bool is_last = rank == ranks - 1;
  ring();
  if (is_last) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  run_all_at_once(is_last ? Kind::host : Kind::plain, block, [](std::vector<MPI_Request>& requests) {
    if (rank == 0) MPI_Send(nullptr, 0, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD);
    wait_last_first(requests);
  });
}

// The first rank sits in a call that gpurun does not poll in, until the others have finished.
SCENARIO(collectives_go_on_while_a_rank_is_elsewhere) {
  run_all_at_once(Kind::pooled, block, [](std::vector<MPI_Request>& requests) {
    if (rank != 0) wait_last_first(requests);
    MPI_Comm part{};
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
    MPI_Comm_free(&part);
    wait_last_first(requests);
  });
}

// COLLECTIVE is like "Alltoall pooled 1000 nonblocking", with the ints in a block. Each rank prints its launches.
SCENARIO(the_chosen_collective) {
  std::string name;
  std::string memory;
  int count = 0;
  std::string form;
  std::istringstream(std::getenv("COLLECTIVE")) >> name >> memory >> count >> form;
  const std::map<std::string, Kind> kinds{{"plain", Kind::plain}, {"pooled", Kind::pooled}, {"managed", Kind::managed}};
  const Buffers buffers(count, kinds.at(memory));
  // Only after a first call does a rank know that the others share its GPU.
  const Ints first(1, 0);
  MPI_Allreduce(MPI_IN_PLACE, first.data(), 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  const size_t before = stand_in_figure("fake_cuda_launches");
  MPI_Request request = MPI_REQUEST_NULL;
  collectives().at(name)(buffers.out.data(), buffers.in.data(), count, form == "blocking" ? nullptr : &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  std::printf("launches of rank %d: %zu\n", rank, stand_in_figure("fake_cuda_launches") - before);
  expect_as_on_host(name, buffers, count);
}

// Each rank has a GPU of its own, on the stand-in. It prints the most that any GPU has sent and received, and the
// total, in hundredths of a rank's buffer.
SCENARIO(bytes_over_the_links) {
  constexpr int count = 65536;
  auto* link_bytes = reinterpret_cast<size_t (*)(int)>(gpu::driver_symbol("fake_cuda_link_bytes"));
  for (const char* name : {"Allreduce", "Reduce", "Reduce_scatter_block", "Bcast", "Allgather", "Alltoall"}) {
    for (const bool blocks : {true, false}) {
      const Buffers buffers(count, blocks ? Kind::plain : Kind::pooled);
      std::vector<long> through(ranks);
      for (const int sign : {-1, 1}) {
        MPI_Request request = MPI_REQUEST_NULL;
        collectives().at(name)(buffers.out.data(), buffers.in.data(), count, blocks ? nullptr : &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int gpu = 0; gpu < ranks; ++gpu) {
          through[gpu] += sign * static_cast<long>(link_bytes(gpu));
          through[rank] += sign * static_cast<long>(link_bytes(gpu));
        }
      }
      MPI_Allreduce(MPI_IN_PLACE, through.data(), ranks, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
      const long hundredth = static_cast<long>(buffers.in.size()) / 100;
      if (rank == 0) {
        std::printf("%s: busiest %ld, all %ld\n", name, std::ranges::max(through) / hundredth,
                    std::reduce(through.begin(), through.end()) / 2 / hundredth);
      }
    }
  }
}
