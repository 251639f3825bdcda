// Calls that must not wait for the program's own GPU work, or for another rank. Where they do, these hang.
#include <array>
#include <future>
#include <list>
#include <optional>
#include <thread>

#include "programs/buffers/scenarios/endless_kernel.hpp"
#include "programs/buffers/scenarios/shared_stage.hpp"

namespace {

constexpr int eight_mebibytes = 2 << 20;

CUstream make_stream(unsigned flags) {
  gpu::select(gpu::own());
  CUstream stream{};
  GPU_CALL(cuStreamCreate, &stream, flags);
  return stream;
}

/// A message of each size in each direction.
class Exchanges {
 public:
  explicit Exchanges(std::initializer_list<int> counts) {
    for (const int count : counts) {
      out_.emplace_back(count, rank);
      in_.emplace_back(count, -9);
    }
  }

  std::vector<MPI_Request> start() {
    std::vector<MPI_Request> requests;
    for (const Ints& in : in_)
      MPI_Irecv(in.data(), in.count(), MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests.emplace_back());
    for (const Ints& out : out_)
      MPI_Isend(out.data(), out.count(), MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests.emplace_back());
    return requests;
  }
  void run() {
    auto requests = start();
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  }
  void check() const {
    for (const Ints& in : in_) EXPECT(in.count_from(1 - rank));
  }

 private:
  std::list<Ints> out_, in_;
};

void reduce_at(const Memory& pool, size_t offset) {
  MPI_Allreduce(MPI_IN_PLACE, pool.data() + offset, large / 10, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

void expect_tests_to_find_nothing(std::vector<MPI_Request>& requests) {
  const int count = static_cast<int>(requests.size());
  std::vector<int> indices(count);
  for (int round = 0; round < 200; ++round) {
    std::array<int, 6> found{};
    MPI_Test(requests.data(), found.data(), MPI_STATUS_IGNORE);
    MPI_Testall(count, requests.data(), &found[1], MPI_STATUSES_IGNORE);
    MPI_Testany(count, requests.data(), indices.data(), &found[2], MPI_STATUS_IGNORE);
    MPI_Testsome(count, requests.data(), &found[3], indices.data(), MPI_STATUSES_IGNORE);
    MPI_Request_get_status(requests.back(), &found[4], MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &found[5], MPI_STATUS_IGNORE);
    EXPECT(found == std::array<int, 6>{});
  }
}

}  // namespace

SCENARIO(first_messages_beside_an_endless_kernel) {
  Exchanges exchanges({eight_mebibytes, middle, small});
  {
    const EndlessKernel kernel(make_stream(CU_STREAM_NON_BLOCKING));
    exchanges.run();
  }
  exchanges.check();
}

// The first calls load gpurun's kernels, for which the driver waits for all others.
SCENARIO(collective_in_a_huge_allocation_beside_an_endless_kernel) {
  const Ints first(large, rank);
  for (int round = 0; round < 2; ++round) reduce_at(first, 0);
  const Memory pool(Kind::plain, size_t{4} << 30);
  pool.write(counting(large / 10, rank), 4096);
  {
    const EndlessKernel kernel(make_stream(CU_STREAM_NON_BLOCKING));
    for (int round = 0; round < 3; ++round) reduce_at(pool, 4096);
  }
  EXPECT(pool.read<int>(4096, large / 10) == counting(large / 10, 1));
}

// Run it with a small buffers.ipc_cache and buffers.pool_limit.
SCENARIO(caches_overflow_beside_an_endless_kernel) {
  Exchanges exchanges({large, large, large, large});
  const Ints growing(8 * large, rank);
  {
    const EndlessKernel kernel(make_stream(CU_STREAM_NON_BLOCKING));
    for (int round = 0; round < 2; ++round) exchanges.run();
    for (int count = large; count <= 8 * large; count *= 2)
      MPI_Sendrecv_replace(growing.data(), count, MPI_INT, rank, 0, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  exchanges.check();
}

// Run it without buffers.wait_default_stream.
SCENARIO(halo_beside_a_kernel_on_the_default_stream) {
  Exchanges exchanges({small, middle, large});
  {
    const EndlessKernel kernel(CU_STREAM_LEGACY);
    exchanges.run();
  }
  exchanges.check();
}

SCENARIO(tests_return_while_the_senders_default_stream_is_busy) {
  Exchanges({middle, large}).run();
  const std::array<Ints, 3> all{Ints(middle, -9), Ints(large, -9), Ints(large, -9, Kind::pooled)};
  std::vector<MPI_Request> requests(all.size());
  {
    std::optional<EndlessKernel> kernel;
    if (rank == 0) kernel.emplace(CU_STREAM_LEGACY);
    for (size_t at = 0; at < all.size(); ++at) {
      if (rank == 0)
        GPU_CALL(cuMemsetD32Async, reinterpret_cast<CUdeviceptr>(all[at].data()), 5, all[at].count(), CU_STREAM_LEGACY);
      rank == 0 ? MPI_Isend(all[at].data(), all[at].count(), MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[at])
                : MPI_Irecv(all[at].data(), all[at].count(), MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[at]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    expect_tests_to_find_nothing(requests);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  for (const Ints& ints : all) EXPECT(ints.read<int>() == std::vector(ints.count(), 5));
}

SCENARIO(tests_return_while_the_receivers_default_stream_is_busy) {
  Exchanges({small, middle, large}).run();
  const std::array<Ints, 3> all{Ints(small, 7 - rank), Ints(middle, 7 - rank), Ints(large, 7 - rank)};
  std::vector<MPI_Request> requests(all.size());
  {
    std::optional<EndlessKernel> kernel;
    if (rank == 1) kernel.emplace(CU_STREAM_LEGACY);
    for (size_t at = 0; at < all.size(); ++at) {
      rank == 0 ? MPI_Isend(all[at].data(), all[at].count(), MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[at])
                : MPI_Irecv(all[at].data(), all[at].count(), MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[at]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) expect_tests_to_find_nothing(requests);
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  for (const Ints& ints : all) EXPECT(ints.count_from(7));
}

// After bursts that were waited for at once, the next one's copies are held.
SCENARIO(a_burst_arrives_before_its_senders_next_kernel_ends) {
  gpu::select(gpu::own());
  std::list<Ints> all;
  for (int at = 0; at < 8; ++at) all.emplace_back(at % 2 == 0 ? small : middle, -9, Kind::pooled);
  constexpr int row = 50;
  MPI_Datatype last_row_first{};
  MPI_Type_vector(middle / row, row, -row, MPI_INT, &last_row_first);
  MPI_Type_commit(&last_row_first);
  for (int round = 1; round <= 150; ++round) {
    std::vector<MPI_Request> requests;
    for (const Ints& ints : all) ints.write(counting(ints.count(), rank == 0 ? round : -9));
    GPU_CALL(cuStreamSynchronize, CU_STREAM_LEGACY);
    MPI_Barrier(MPI_COMM_WORLD);
    for (const Ints& ints : all) {
      const bool is_strided = requests.size() % 4 == 3;
      int* start = ints.data<int>() + (is_strided ? middle - row : 0);
      const int count = is_strided ? 1 : ints.count();
      MPI_Datatype type = is_strided ? last_row_first : MPI_INT;
      rank == 0 ? MPI_Isend(start, count, type, 1, 0, MPI_COMM_WORLD, &requests.emplace_back())
                : MPI_Irecv(start, count, type, 0, 0, MPI_COMM_WORLD, &requests.emplace_back());
    }
    std::optional<EndlessKernel> kernel;
    if (rank == 0 && round % 75 == 0) kernel.emplace(CU_STREAM_LEGACY);
    if (!kernel) MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    int token = 0;
    // The barrier polls, and the broadcast is the MPI's own.
    round % 2 == 0 ? MPI_Barrier(MPI_COMM_WORLD) : MPI_Bcast(&token, 1, MPI_INT, 1, MPI_COMM_WORLD);
    kernel.reset();
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    for (const Ints& ints : all) EXPECT(ints.count_from(round));
  }
  MPI_Type_free(&last_row_first);
}

SCENARIO(graphs_are_captured_in_another_thread) {
  for (const unsigned flags : {CU_STREAM_NON_BLOCKING, CU_STREAM_DEFAULT}) {
    for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL}) {
      Exchanges exchanges({small, middle, large});
      const Ints sums(large, rank);
      std::promise<void> begun;
      std::promise<void> exchanged;
      std::thread capturing([&] {
        CUstream stream = make_stream(flags);
        GPU_CALL(cuStreamBeginCapture, stream, mode);
        begun.set_value();
        exchanged.get_future().wait();
        CUgraph graph{};
        GPU_CALL(cuStreamEndCapture, stream, &graph);
      });
      begun.get_future().wait();
      exchanges.run();
      for (int round = 0; round < 2; ++round) reduce_at(sums, 0);
      exchanged.set_value();
      capturing.join();
      exchanges.check();
      EXPECT(sums.read<int>(0, large / 10) == counting(large / 10, 1));
    }
  }
}

// Three ranks, on an MPI whose large host messages move only while their sender is in it.
SCENARIO(others_are_served_while_a_matched_sender_computes) {
  SharedStage stage;
  const Ints slow(8 * large, rank == 0 ? 1 : -9, Kind::host);
  const std::array<Ints, 3> quick{Ints(large, rank), Ints(large, rank + 10), Ints(large, rank + 20)};
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  int found = 0;
  if (rank == 0) MPI_Isend(slow.data(), slow.count(), MPI_INT, 1, 0, MPI_COMM_WORLD, requests.data());
  if (rank == 1) MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    stage.reach(1);
    stage.compute_until(4);
  } else if (rank == 2) {
    stage.compute_until(2);
    MPI_Send(quick[0].data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD);
    for (int at = 1; at < 3; ++at) MPI_Isend(quick[at].data(), large, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[at]);
    stage.reach(3);
  } else {
    stage.compute_until(1);
    MPI_Irecv(slow.data(), slow.count(), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests.data());
    stage.reach(2);
    MPI_Status status{};
    while (found == 0) MPI_Iprobe(2, 0, MPI_COMM_WORLD, &found, &status);
    MPI_Get_count(&status, MPI_INT, &found);
    EXPECT(found == large);
    MPI_Irecv(quick[0].data(), large, MPI_INT, 2, 0, MPI_COMM_WORLD, &requests[1]);
    for (found = 0; found == 0;) MPI_Test(&requests[1], &found, MPI_STATUS_IGNORE);
    // Which of two alike it has matched depends on the first receive, but asking does not wait for that.
    stage.compute_until(3);
    for (int at = 1; at < 3; ++at) MPI_Irecv(quick[at].data(), large, MPI_INT, 2, 1, MPI_COMM_WORLD, &requests[at]);
    for (int round = 0; round < 100; ++round) MPI_Test(&requests[2], &found, MPI_STATUS_IGNORE);
    MPI_Test(requests.data(), &found, MPI_STATUS_IGNORE);
    EXPECT(found == 0);
    stage.reach(4);
  }
  MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(rank != 1 ||
         (slow.count_from(1) && quick[0].count_from(2) && quick[1].count_from(12) && quick[2].count_from(22)));
}

// Any number of ranks.
static void reduce_inside_a_pool(size_t pool_bytes, size_t rounds_to_open = 2) {
  const Memory pool(Kind::plain, pool_bytes);
  size_t openings = 0;
  for (size_t round = 0; round < rounds_to_open + 6; ++round) {
    if (round == rounds_to_open) openings = stand_in_figure("fake_cuda_openings");
    const size_t offset = pool_bytes / 64 * round;
    pool.write(counting(large / 10, rank), offset);
    reduce_at(pool, offset);
    EXPECT(pool.read<int>(offset, large / 10) == counting(large / 10, ranks - 1));
  }
  EXPECT(stand_in_figure("fake_cuda_openings") == openings);
}

// Once the program has freed a buffer, a pool is opened only when that pays.
SCENARIO(collectives_inside_pools) {
  for (const size_t pool_bytes : {size_t{512} << 20, size_t{4} << 30}) reduce_inside_a_pool(pool_bytes, 34);
}

// These two must come first in their jobs.
SCENARIO(collectives_inside_a_first_pool) { reduce_inside_a_pool(size_t{512} << 20); }
// On the stand-in driver.
SCENARIO(collectives_inside_a_pool_of_60_gibibytes) { reduce_inside_a_pool(size_t{60} << 30); }
