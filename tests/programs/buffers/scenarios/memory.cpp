// What gpurun does to memory and to CUDA's state, and what it refuses. Two ranks.
#include <malloc.h>

#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

void swap(const Memory& out, const Memory& in, int count, MPI_Datatype type = MPI_INT) {
  MPI_Sendrecv(out.data(), count, type, 1 - rank, 0, in.data(), count, type, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

void swap_and_check(int count, Kind kind = Kind::plain) {
  const Ints out(count, rank, kind);
  const Ints in(count, -1, kind);
  swap(out, in, count);
  EXPECT(in.count_from(1 - rank));
}

void print_pinned() {
  if (rank == 0) std::printf("pinned %zu\n", stand_in_figure("fake_cuda_most_pinned_bytes"));
}

/// Ints at the addresses of `parts`, for MPI_BOTTOM.
MPI_Datatype spanning(const std::vector<const Memory*>& parts) {
  std::vector<MPI_Aint> addresses;
  std::vector<int> lengths;
  for (const Memory* part : parts) {
    MPI_Get_address(part->data(), &addresses.emplace_back());
    lengths.push_back(static_cast<int>(part->size() / sizeof(int)));
  }
  MPI_Datatype type{};
  MPI_Type_create_hindexed(static_cast<int>(parts.size()), lengths.data(), addresses.data(), MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

}  // namespace

SCENARIO(every_kind_of_memory) {
  for (const Kind kind : {Kind::plain, Kind::pooled, Kind::mapped, Kind::managed, Kind::pinned}) {
    for (const int count : {small, middle, large}) swap_and_check(count, kind);
  }
}

SCENARIO(driver_is_not_started) {
  const bool loaded_by_mpi = driver_is_loaded();
  swap_and_check(middle, Kind::host);
  EXPECT(driver_is_loaded() == loaded_by_mpi);
  auto* count_gpus = reinterpret_cast<decltype(&cuDeviceGetCount)>(gpu::driver_symbol("cuDeviceGetCount"));
  swap_and_check(middle, Kind::host);
  int gpus = 0;
  EXPECT(loaded_by_mpi || count_gpus(&gpus) == CUDA_ERROR_NOT_INITIALIZED);
  swap_and_check(middle);
}

SCENARIO(nothing_pinned_for_host_messages) {
  gpu::select(gpu::own());
  swap_and_check(large, Kind::host);
  EXPECT(stand_in_figure("fake_cuda_most_pinned_bytes") == 0);
}

SCENARIO(context_is_left_alone) {
  for (CUcontext before : {CUcontext{}, gpu::context(gpu::own() + 1)}) {
    GPU_CALL(cuCtxSetCurrent, before);
    for (const int count : {small, middle, large}) swap_and_check(count);
    CUcontext after{};
    GPU_CALL(cuCtxGetCurrent, &after);
    EXPECT(after == before);
  }
}

SCENARIO(device_is_reset) {
  for (int round = 0; round < 2; ++round) {
    for (const int count : {small, middle, large}) swap_and_check(count);
    MPI_Barrier(MPI_COMM_WORLD);
    GPU_CALL(cuDevicePrimaryCtxReset, gpu::own());
  }
}

// All sends start before any receive, and together they are far larger than the pool.
SCENARIO(pool_runs_out) {
  constexpr int messages = 12;
  const Ints out(messages * large, rank, Kind::pooled);
  const Ints in(messages * large, -1, Kind::pooled);
  std::vector<MPI_Request> requests(2 * messages);
  for (int each = 0; each < messages; ++each)
    MPI_Isend(out.data<int>() + each * large, large, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[each]);
  for (int each = 0; each < messages; ++each)
    MPI_Irecv(in.data<int>() + each * large, large, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[messages + each]);
  MPI_Waitall(2 * messages, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(in.count_from(1 - rank));
  print_pinned();
}

// A matrix of 4 GiB, of which one column is ever touched.
SCENARIO(column_of_a_huge_matrix) {
  constexpr int rows = 1024;
  constexpr size_t row_bytes = size_t{4} << 20;
  const Memory matrix(Kind::plain, rows * row_bytes);
  for (int row = 0; row < rows; ++row) matrix.write(std::vector{row + rank, -1}, row * row_bytes);
  MPI_Datatype column{};
  MPI_Type_create_hvector(rows, 1, row_bytes, MPI_INT, &column);
  MPI_Type_commit(&column);
  MPI_Sendrecv_replace(matrix.data(), 1, column, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Bcast(matrix.data(), 1, column, 0, MPI_COMM_WORLD);
  for (int row = 0; row < rows; ++row) EXPECT(matrix.read<int>(row * row_bytes, 2) == std::vector{row + 1, -1});
  MPI_Type_free(&column);
  print_pinned();
}

SCENARIO(over_two_gibibytes) {
  constexpr int count = (1 << 28) + 1000;
  constexpr size_t step = size_t{1} << 26;
  const Memory memory(Kind::plain, count * sizeof(double));
  const auto marks = [&](auto visit) {
    for (size_t offset = 0; offset < memory.size(); offset += step) visit(offset);
    visit(memory.size() - sizeof(size_t));
  };
  if (rank == 0) marks([&](size_t offset) { memory.write(std::vector{offset + 1}, offset); });
  MPI_Status status{};
  MPI_Count bytes = 0;
  if (rank == 0) return static_cast<void>(MPI_Send(memory.data(), count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD));
  MPI_Recv(memory.data(), count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &status);
  MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  EXPECT(bytes == static_cast<MPI_Count>(memory.size()));
  marks([&](size_t offset) { EXPECT(memory.read<size_t>(offset, 1)[0] == offset + 1); });
}

SCENARIO(one_type_over_several_allocations) {
  for (const Kind other : {Kind::plain, Kind::managed}) {
    const Ints first(middle, rank, other == Kind::managed ? Kind::host : Kind::plain);
    const Ints second(middle, rank + 10, other);
    MPI_Datatype both = spanning({&second, &first});
    EXPECT(second.count_from(rank + 10));
    MPI_Bcast(MPI_BOTTOM, 1, both, 1, MPI_COMM_WORLD);
    EXPECT(first.count_from(1) && second.count_from(11));
    MPI_Type_free(&both);
  }
}

SCENARIO(one_type_over_host_and_device_memory) {
  for (const int count : {small, middle, large}) {
    const Ints first(count, rank, rank == 0 ? Kind::host : Kind::plain);
    const Ints second(count, rank + 10, rank == 0 ? Kind::pooled : Kind::host);
    const Ints third(count, rank + 20, Kind::host);
    MPI_Datatype all = spanning({&first, &second, &third});
    rank == 0 ? MPI_Send(MPI_BOTTOM, 1, all, 1, 0, MPI_COMM_WORLD)
              : MPI_Recv(MPI_BOTTOM, 1, all, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(first.count_from(0) && second.count_from(10) && third.count_from(20));
    if (rank == 1) second.write(counting(count, 30));
    MPI_Bcast(MPI_BOTTOM, 1, all, 1, MPI_COMM_WORLD);
    EXPECT(first.count_from(0) && second.count_from(30) && third.count_from(20));
    MPI_Type_free(&all);
  }
}

SCENARIO(type_leads_from_the_stack_to_the_device) {
  const Ints ints(middle, rank);
  int anchor = 0;
  const int length = middle;
  const MPI_Aint distance = reinterpret_cast<MPI_Aint>(ints.data()) - reinterpret_cast<MPI_Aint>(&anchor);
  MPI_Datatype far{};
  MPI_Type_create_hindexed(1, &length, &distance, MPI_INT, &far);
  MPI_Type_commit(&far);
  MPI_Bcast(&anchor, 1, far, 1, MPI_COMM_WORLD);
  EXPECT(ints.count_from(1));
  MPI_Type_free(&far);
}

SCENARIO(buffer_attached_on_the_device) {
  const Memory attached(Kind::plain, 4 * sizeof(int) * middle);
  const Ints out(middle, rank);
  const Ints in(middle, -1);
  MPI_Buffer_attach(attached.data(), static_cast<int>(attached.size()));
  MPI_Bsend(out.data(), middle, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
  MPI_Recv(in.data(), middle, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  void* detached = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&detached), &size);
  EXPECT(in.count_from(1 - rank) && detached == attached.data());
}

// Each goes through host memory for another reason.
SCENARIO(slow_paths) {
  const Ints pooled(large, 0, Kind::pooled);
  const Ints plain(large, 0);
  const Ints sums(large, 0);
  MPI_Datatype strided{};
  MPI_Type_vector(middle, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  for (int round = 0; round < 3; ++round) {
    pass_on(plain, small);
    pass_on(pooled, large);
    MPI_Reduce(plain.data(), sums.data(), large, MPI_INT8_T, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, pooled.data(), large, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Bcast(plain.data(), 1, strided, 0, MPI_COMM_WORLD);
    pass_on_patiently(plain, large);
  }
  MPI_Type_free(&strided);
}

// The calls that a CUDA-aware Open MPI crashes in.
SCENARIO(reductions_that_mpis_get_wrong) {
  const Ints ones(middle, rank);
  const Ints result(middle, -1);
  MPI_Request request{};
  MPI_Iallreduce(ones.data(), result.data(), middle, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(result.count_from(1));
  MPI_Reduce_local(ones.data(), result.data(), middle, MPI_INT, MPI_MIN);
  EXPECT(result.count_from(rank));
}

SCENARIO(all_on_the_first_gpu) {
  const Memory out(Kind::plain, sizeof(int), 0);
  const Memory in(Kind::plain, sizeof(int), 0);
  out.write(std::vector{rank});
  swap(out, in, 1);
  EXPECT(in.read<int>()[0] == 1 - rank);
}

// Under UCX's hooks, even sbrk(0) sets the heap's end, and so undoes what another thread's malloc has just done.
SCENARIO(threads_may_grow_the_heap_during_calls) {
  constexpr int block_bytes = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, 2 * block_bytes);
  swap_and_check(small);
  std::atomic<bool> has_ended = false;
  const std::jthread caller([&] {
    const std::vector<int> out{rank};
    while (!has_ended) MPI_Send(out.data(), 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  });
  for (int round = 0; round < 200; ++round) {
    const std::vector<std::string> blocks(3, std::string(block_bytes, 'x'));
    EXPECT(blocks.back() == blocks.front());
  }
  has_ended = true;
}
