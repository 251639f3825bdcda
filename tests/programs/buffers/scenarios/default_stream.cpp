// Writes that are still in the default stream when another rank is about to touch the memory.
#include <chrono>
#include <thread>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

constexpr int head = 1000;

/// Is late only while other processes keep the GPU busy.
void copy_late(const Ints& ints, int value) { ints.write(std::vector(head, value)); }

/// Is late on any GPU.
void set_late(const Ints& ints, int value) {
  const CUhostFn linger = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  GPU_CALL(cuCtxPushCurrent, gpu::context(gpu::own()));
  GPU_CALL(cuLaunchHostFunc, CU_STREAM_LEGACY, linger, nullptr);
  GPU_CALL(cuMemsetD32Async, reinterpret_cast<CUdeviceptr>(ints.data()), value, head, CU_STREAM_LEGACY);
  GPU_CALL(cuCtxPopCurrent, nullptr);
}

/// `share` must bring the writer's memory to the others. A write follows both idle and busy rounds.
void share_late_writes(int writer, void (*write)(const Ints&, int), void (*share)(const Ints&)) {
  const Ints ints(large, -large);
  int value = 0;
  ints.write(std::vector(head, value));
  for (int round = 0; round < 12; ++round) {
    if (round % 4 >= 2) value = round;
    if (rank == writer && value == round) write(ints, value);
    share(ints);
    EXPECT(ints.read<int>(0, head) == std::vector(head, value));
  }
}

void send(const Ints& ints) { pass_on_patiently(ints, large); }
void reduce(const Ints& ints) { MPI_Allreduce(MPI_IN_PLACE, ints.data(), large, MPI_INT, MPI_MAX, MPI_COMM_WORLD); }

/// The writer has an access of its own in the epoch before, whose kernel may stand in for the wait.
void get_after_fence(int value, bool with_own_access) {
  const Ints exposed(large, 0);
  const Ints own(large, 0);
  MPI_Win win{};
  MPI_Win_create(exposed.data(), static_cast<MPI_Aint>(exposed.size()), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                 &win);
  MPI_Win_fence(0, win);
  if (rank == 0 && with_own_access) MPI_Get(own.data(), head, MPI_INT, 1, 0, head, MPI_INT, win);
  if (rank == 0) set_late(exposed, value);
  MPI_Win_fence(0, win);
  if (rank == 1) MPI_Get(own.data(), head, MPI_INT, 0, 0, head, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  EXPECT(rank != 1 || own.read<int>(0, head) == std::vector(head, value));
  MPI_Win_free(&win);
}

}  // namespace

SCENARIO(zero_copy_waits_for_a_late_copy) { share_late_writes(0, copy_late, send); }
SCENARIO(zero_copy_waits_for_a_late_memset) { share_late_writes(0, set_late, send); }
// gpurun's own kernel, which fills a bounce buffer, is then still on its stream.
SCENARIO(zero_copy_behind_a_kernel_waits_for_a_late_memset) {
  const Ints pooled(large, 0, Kind::pooled);
  const Ints ints(large, 0);
  for (int value = 1; value <= 6; ++value) {
    std::array<MPI_Request, 2> requests{};
    for (const int at : {0, 1}) {
      void* data = at == 0 ? pooled.data() : ints.data();
      if (rank == 0 && at == 1) set_late(ints, value);
      rank == 0 ? MPI_Isend(data, large, MPI_INT, 1, at, MPI_COMM_WORLD, &requests[at])
                : MPI_Irecv(data, large, MPI_INT, 0, at, MPI_COMM_WORLD, &requests[at]);
    }
    if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(ints.read<int>(0, head) == std::vector(head, value));
  }
}
// The first rank runs the kernel, which follows its own writes anyway.
SCENARIO(a_collective_waits_for_a_late_copy) { share_late_writes(1, copy_late, reduce); }
SCENARIO(a_collective_waits_for_a_late_memset) { share_late_writes(1, set_late, reduce); }

SCENARIO(a_fence_waits_for_a_late_memset) {
  get_after_fence(1, false);
  get_after_fence(2, true);
}

// The root may make the others' copies, which must come after their own writes.
SCENARIO(a_scatter_waits_for_a_late_memset) {
  const Ints all(large * ranks, 0);
  const Ints own(large, -1);
  for (int round = 0; round < 3; ++round) {
    if (rank != 0) set_late(own, -1);
    MPI_Scatter(all.data(), large, MPI_INT, own.data(), large, MPI_INT, 0, MPI_COMM_WORLD);
    EXPECT(own.count_from(rank * large));
  }
}
