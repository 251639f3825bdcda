// Times MPI calls on host memory, to show what gpurun adds to them.
//
//   host-calls [cuda]
//
// With `cuda` it starts CUDA first. Each line is `work nanoseconds`, for one call. Ranks send to themselves,
// which leaves out the time that a message takes between cores.
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace {

template <class Work>
void report(const char* name, int calls, Work work) {
  constexpr int rounds = 5000;
  std::vector<double> times(41);
  for (double& time : times) {
    const double began = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) work();
    time = MPI_Wtime() - began;
  }
  std::ranges::sort(times);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::printf("%s %.1f\n", name, times[times.size() / 2] / rounds / calls * 1e9);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc > 1 && cudaFree(nullptr) != cudaSuccess) std::fprintf(stderr, "host-calls: CUDA did not start\n");
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm alone{};
  MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &alone);
  std::vector<double> numbers{1, 0};
  double* out = numbers.data();
  double* in = &numbers[1];

  report("blocking", 2, [&] {
    MPI_Send(out, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD);
    MPI_Recv(in, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  report("nonblocking", 4, [&] {
    MPI_Request receiving{};
    MPI_Request sending{};
    MPI_Irecv(in, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &receiving);
    MPI_Isend(out, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &sending);
    MPI_Wait(&receiving, MPI_STATUS_IGNORE);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
  });
  report("allreduce", 1, [&] { MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, alone); });
  MPI_Comm_free(&alone);
  MPI_Finalize();
  return *in == *out ? 0 : 1;
}
