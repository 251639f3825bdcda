// Sums a number over all ranks in device memory, and fails if the result is wrong.
// It uses device 0, or the one of its local rank if its first argument is `by-local-rank`.

#include <mpi.h>

#include <string_view>

#include "programs/buffers/gpu.hpp"
#include "programs/fail_job.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int ranks = 0;
  int local_rank = 0;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_free(&node);

  const int device = argc > 1 && std::string_view(argv[1]) == "by-local-rank" ? local_rank : 0;
  if (device >= gpu::count()) {
    std::fprintf(stderr, "invalid device ordinal\n");
    fail_job();
  }
  gpu::select(device);
  const gpu::Memory number(gpu::Kind::plain, sizeof(int), device);
  number.write(std::vector{1});
  GPU_CALL(cuCtxSynchronize);
  MPI_Allreduce(MPI_IN_PLACE, number.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const int sum = number.read<int>()[0];
  std::printf("sum %d\n", sum);
  MPI_Finalize();
  return sum == ranks ? 0 : 1;
}
