// Heat spreading through a square plate, by Jacobi steps. Each rank owns a band of rows on its GPU.
//
//   heat [SIZE [STEPS]]
//
// This is plain CUDA-aware MPI: device pointers go straight into MPI calls. Without a GPU it runs on host memory.
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

namespace {

bool on_gpu = false;

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "heat: %s\n", cudaGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// Numbers on the GPU, or on the host where there is none.
class Field {
 public:
  explicit Field(const std::vector<double>& values) : host_(values), data_(host_.data()) {
    if (!on_gpu) return;
    check(cudaMalloc(&data_, values.size() * sizeof(double)));
    check(cudaMemcpy(data_, values.data(), values.size() * sizeof(double), cudaMemcpyHostToDevice));
  }
  ~Field() {
    if (on_gpu) cudaFree(data_);
  }
  Field(const Field&) = delete;

  double* data() { return data_; }
  const std::vector<double>& values() {
    if (on_gpu) check(cudaMemcpy(host_.data(), data_, host_.size() * sizeof(double), cudaMemcpyDeviceToHost));
    return host_;
  }

 private:
  std::vector<double> host_;
  double* data_;
};

/// Updates one cell of a band that has a halo row above and below, and gives its change.
__host__ __device__ double relax(const double* now, double* next, int width, int cell) {
  const int column = cell % width;
  if (column == 0 || column == width - 1) return 0;
  next[cell] = 0.25 * (now[cell - 1] + now[cell + 1] + now[cell - width] + now[cell + width]);
  return fabs(next[cell] - now[cell]);
}

__global__ void relax_all(const double* now, double* next, int width, int cells, double* largest) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const double change = index < cells ? relax(now, next, width, width + index) : 0;
  // Numbers that are not negative are ordered as their bits are.
  if (change > *largest) atomicMax(reinterpret_cast<unsigned long long*>(largest), __double_as_longlong(change));
}

void step(const double* now, double* next, int width, int cells, double* largest) {
  if (on_gpu) {
    check(cudaMemsetAsync(largest, 0, sizeof(double)));
    relax_all<<<(cells + 255) / 256, 256>>>(now, next, width, cells, largest);
    check(cudaDeviceSynchronize());
    return;
  }
  *largest = 0;
  for (int index = 0; index < cells; ++index) *largest = std::max(*largest, relax(now, next, width, width + index));
}

struct Solution {
  /// The whole plate, on rank 0.
  std::vector<double> plate;
  double last_change;
  double seconds_a_step;
};

Solution solve(MPI_Comm comm, int size, int steps) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  std::vector<int> starts;
  std::vector<int> counts;
  for (int each = 0; each < ranks; ++each) {
    starts.push_back(each * size / ranks * size);
    counts.push_back((each + 1) * size / ranks * size - starts.back());
  }
  const int cells = counts[rank];

  // Hot spots all over the plate, so that every halo matters from the first step.
  std::vector<double> start(cells + 2 * size);
  for (int cell = 0; cell < cells; ++cell) start[size + cell] = (starts[rank] + cell) % 37 == 0 ? 100 : 0;
  Field first(start);
  Field second(start);
  Field change({0});
  double* now = first.data();
  double* next = second.data();

  const int untimed = steps / 10;
  double began = 0;
  for (int done = 0; done < steps; ++done) {
    if (done == untimed) began = MPI_Wtime();
    MPI_Request requests[4];
    MPI_Irecv(now, size, MPI_DOUBLE, above, 0, comm, &requests[0]);
    MPI_Irecv(now + size + cells, size, MPI_DOUBLE, below, 1, comm, &requests[1]);
    MPI_Isend(now + size, size, MPI_DOUBLE, above, 1, comm, &requests[2]);
    MPI_Isend(now + cells, size, MPI_DOUBLE, below, 0, comm, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    step(now, next, size, cells, change.data());
    MPI_Allreduce(MPI_IN_PLACE, change.data(), 1, MPI_DOUBLE, MPI_MAX, comm);
    std::swap(now, next);
  }
  const double seconds = MPI_Wtime() - began;

  std::vector<double> plate(rank == 0 ? size * size : 0);
  MPI_Gatherv(now + size, cells, MPI_DOUBLE, plate.data(), counts.data(), starts.data(), MPI_DOUBLE, 0, comm);
  return {plate, change.values()[0], seconds / (steps - untimed)};
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  int gpus = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int size = argc > 1 ? std::atoi(argv[1]) : 512;
  const int steps = argc > 2 ? std::atoi(argv[2]) : 200;
  if (size < std::max(ranks, 3) || size > 32768 || steps < 1) {
    if (rank == 0) std::fprintf(stderr, "usage: heat [SIZE [STEPS]], with a row for each rank and 32768 at most\n");
    MPI_Finalize();
    return 2;
  }
  on_gpu = cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0;

  const Solution together = solve(MPI_COMM_WORLD, size, steps);
  bool same = true;
  if (rank == 0) {
    const Solution alone = solve(MPI_COMM_SELF, size, steps);
    same = together.plate == alone.plate && together.last_change == alone.last_change;
    std::printf("heat: %d x %d cells, %d steps, %d ranks, on %s\n", size, size, steps, ranks,
                on_gpu ? "the GPU" : "host memory (no GPU found)");
    std::printf("heat: last change %.6g, %.1f us a step\n", together.last_change, together.seconds_a_step * 1e6);
    std::printf("heat: the result %s a one-rank run\n", same ? "matches" : "DIFFERS from");
  }
  MPI_Finalize();
  return same ? 0 : 1;
}
