// Calls in which one rank sends to all the others, or receives from them. Any number of ranks.
#include "programs/buffers/scenarios/scenario.hpp"

namespace {

int scatter(const Ints& all, const Ints& own) {
  return MPI_Scatter(all.data(), large, MPI_INT, own.data(), large, MPI_INT, 0, MPI_COMM_WORLD);
}

}  // namespace

SCENARIO(a_root_scatters_and_broadcasts) {
  const Ints all(large * ranks, 0);
  const Ints own(large, -1);
  // Only then does a rank know that the others share its GPU.
  MPI_Allreduce(MPI_IN_PLACE, own.data(), 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  scatter(all, own);
  EXPECT(own.count_from(rank * large));
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibcast(own.data(), large, MPI_INT, 0, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(own.count_from(0));
}

SCENARIO(a_scatter_outlives_the_roots_failures) {
  const Ints all(large * ranks, 0);
  const Ints own(large, -1);
  MPI_Allreduce(MPI_IN_PLACE, own.data(), 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const std::string call : {"cuIpcOpenMemHandle", "cuLaunchKernel", "none"}) {
    own.write(counting(large, -1));
    gpu::fail(call.c_str(), rank == 0 ? 99 : 0);
    const bool has_failed = scatter(all, own) != MPI_SUCCESS;
    gpu::fail(call.c_str(), 0);
    EXPECT(has_failed == (call == "cuLaunchKernel"));
    EXPECT(has_failed || own.count_from(rank * large));
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

SCENARIO(a_root_gathers_into_host_memory) {
  const Ints own(large, rank * large);
  const Ints all(large * ranks, -1, Kind::host);
  const std::vector<int> counts(ranks, large);
  std::vector<int> places(ranks);
  std::exclusive_scan(counts.begin(), counts.end(), places.begin(), 0);
  MPI_Gatherv(own.data(), large, MPI_INT, all.data(), counts.data(), places.data(), MPI_INT, 0, MPI_COMM_WORLD);
  EXPECT(rank != 0 || all.count_from(0));
}
