// Messages that need a bounce buffer. Two ranks.
#include <unistd.h>

#include "programs/buffers/scenarios/scenario.hpp"

SCENARIO(messages_larger_than_the_pool) {
  for (const Kind kind : {Kind::pooled, Kind::mapped, Kind::managed}) {
    const Ints ints(large + 1, rank == 0 ? 7 : -1, kind);
    pass_on_patiently(ints, ints.count());
    EXPECT(ints.count_from(7));
  }
}

SCENARIO(a_pipelined_message_is_truncated) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Ints ints(large, rank == 0 ? 7 : -1, Kind::pooled);
  const int code = rank == 0 ? MPI_Send(ints.data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD)
                             : MPI_Recv(ints.data(), middle, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(class_of(code) == (rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
  EXPECT(ints.read<int>(0, middle) == counting(middle, 7));
  EXPECT(rank == 0 || ints.read<int>(middle * sizeof(int), 1)[0] == middle - 1);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

SCENARIO(the_receiver_sits_in_a_barrier) {
  const Ints ints(20 * large, rank == 0 ? 7 : -1);
  // After this, both know that the node uses GPUs.
  pass_on_patiently(ints, large);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) pass_on(ints, ints.count());
  if (rank == 1) MPI_Irecv(ints.data(), ints.count(), MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(ints.count_from(7));
}

SCENARIO(new_buffers_in_every_step) {
  for (int step = 0; step < 20; ++step) {
    const Ints ints(large / 10, rank == 0 ? step : -1);
    pass_on_patiently(ints, ints.count());
    EXPECT(ints.count_from(step));
  }
  if (rank == 1) std::printf("openings %zu\n", stand_in_figure("fake_cuda_openings"));
}

SCENARIO(a_new_buffer_is_used_five_times) {
  for (const int uses : {1, 5}) {
    const Ints ints(large, rank == 0 ? uses : -1);
    for (int use = 0; use < uses; ++use) {
      pass_on_patiently(ints, large);
      usleep(200);
    }
    EXPECT(ints.count_from(uses));
  }
}

SCENARIO(a_burst_from_a_new_buffer) {
  for (const int messages : {1, 4, 4}) {
    const Ints ints(messages * large, rank == 0 ? messages : -1);
    std::vector<MPI_Request> requests(messages, MPI_REQUEST_NULL);
    for (int part = 0; part < messages && rank == 0; ++part)
      MPI_Isend(ints.data<int>() + ptrdiff_t{part} * large, large, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[part]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int part = 0; part < messages && rank == 1; ++part)
      MPI_Recv(ints.data<int>() + ptrdiff_t{part} * large, large, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(ints.count_from(messages));
  }
}

SCENARIO(messages_to_oneself) {
  for (const Kind kind : {Kind::plain, Kind::pooled}) {
    const Ints out(large, rank, kind);
    const Ints in(large, -1);
    MPI_Sendrecv(out.data(), large, MPI_INT, rank, 0, in.data(), large, MPI_INT, rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT(in.count_from(rank));
  }
}

// On the stand-in driver. The receiver makes no MPI call while it closes the memory.
SCENARIO(a_failed_allocation_gets_freed_memory_back) {
  using Allocate = decltype(&cuMemAlloc);
  void* found = nullptr;
  reinterpret_cast<CUresult (*)(const char*, void**, int, uint64_t, void*)>(gpu::driver_symbol("cuGetProcAddress_v2"))(
      "cuMemAlloc", &found, CUDA_VERSION, 0, nullptr);
  const auto allocate = reinterpret_cast<Allocate>(found);
  gpu::select(gpu::own());
  pass_on_patiently(Ints(large, 0), large);
  MPI_Barrier(MPI_COMM_WORLD);
  while (rank == 1 && stand_in_figure("fake_cuda_imported_bytes") != 0) usleep(1000);
  for (const CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY}) {
    CUdeviceptr address = 0;
    if (rank == 0) gpu::fail("cuMemAlloc", 1, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT(rank != 0 || allocate(&address, 100) == expected);
  }
}
