// Sums an array over all ranks. The guard makes that safe on any MPI, wherever the array lives.
//
//   mpicxx -std=c++20 guarded_sum.cpp $(pkg-config --cflags --libs gpurun) -o guarded-sum
//
// With -DWITH_CUDA and the CUDA runtime's flags, the array is in GPU memory.
#include <mpi.h>

#include <cstdio>
#include <gpurun/gpurun.hpp>
#include <vector>

#ifdef WITH_CUDA
#include <cuda_runtime.h>
#endif

namespace {

void sum_over_ranks(double* values, int count) {
  const auto guard = gpurun::guard_read_write(values, count).value();
  MPI_Allreduce(MPI_IN_PLACE, guard.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const gpurun::Placement place = gpurun::bind().value();
    constexpr int count = 1000;
    std::vector<double> values(count, place.rank + 1);
#ifdef WITH_CUDA
    const auto check = [](cudaError_t code) {
      if (code != cudaSuccess) throw std::runtime_error(cudaGetErrorString(code));
    };
    double* on_gpu = nullptr;
    check(cudaSetDevice(place.device));
    check(cudaMalloc(&on_gpu, count * sizeof(double)));
    check(cudaMemcpy(on_gpu, values.data(), count * sizeof(double), cudaMemcpyDefault));
    sum_over_ranks(on_gpu, count);
    check(cudaMemcpy(values.data(), on_gpu, count * sizeof(double), cudaMemcpyDefault));
    check(cudaFree(on_gpu));
#else
    sum_over_ranks(values.data(), count);
#endif
    std::printf("rank %d: sum %g\n", place.rank, values.back());
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
