// Times MPI calls on device memory, and checks what they deliver. It is plain MPI and CUDA.
//
//   transfers [LARGEST_BYTES [WORK...]]
//
// Each line is `work bytes microseconds`: the median of the slowest rank's times.
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace {

int rank;
int ranks;
bool on_gpu;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "transfers: rank %d: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// What `owner` has at `index` in round `round`. Sums of these are exact.
float pattern(int owner, size_t index, int round) {
  return static_cast<float>((index + size_t{17} * owner + size_t{101} * round) & 1023);
}

class Floats {
 public:
  explicit Floats(size_t count) : host_(count), data_(host_.data()) {
    if (on_gpu)
      require(cudaMalloc(reinterpret_cast<void**>(&data_), count * sizeof(float)) == cudaSuccess, "cudaMalloc failed");
  }
  ~Floats() {
    if (on_gpu) cudaFree(data_);
  }
  Floats(const Floats&) = delete;

  float* data() { return data_; }

  void fill(int round) {
    for (size_t index = 0; index < host_.size(); ++index) host_[index] = pattern(rank, index, round);
    if (on_gpu) cudaMemcpy(data_, host_.data(), host_.size() * sizeof(float), cudaMemcpyHostToDevice);
    if (on_gpu) cudaDeviceSynchronize();
  }

  template <class Expected>
  void expect(Expected expected) {
    if (on_gpu) cudaMemcpy(host_.data(), data_, host_.size() * sizeof(float), cudaMemcpyDeviceToHost);
    for (size_t index = 0; index < host_.size(); ++index) require(host_[index] == expected(index), "wrong data");
  }

 private:
  std::vector<float> host_;
  float* data_;
};

double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

/// Runs `work` for about a tenth of a second, and gives its median time.
double median_seconds(const std::function<void()>& work) {
  const auto once = [&] {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    work();
    return MPI_Wtime() - began;
  };
  once();
  std::vector<double> times(std::clamp(static_cast<int>(0.1 / slowest(once())), 3, 1000));
  std::ranges::generate(times, once);
  MPI_Allreduce(MPI_IN_PLACE, times.data(), static_cast<int>(times.size()), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Times `work`, and then runs it on new contents of `out`, for the caller to check.
double time_and_refresh(Floats& out, const std::function<void()>& work) {
  out.fill(0);
  const double seconds = median_seconds(work);
  out.fill(1);
  MPI_Barrier(MPI_COMM_WORLD);
  work();
  return seconds;
}

// Ranks talk in pairs.
double latency(int count) {
  constexpr int trips = 4;
  Floats out(count);
  Floats in(count);
  const int peer = rank ^ 1;
  const double seconds = time_and_refresh(out, [&] {
    for (int turn = 0; turn < 2 * trips; ++turn) {
      turn % 2 == rank % 2 ? MPI_Send(out.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD)
                           : MPI_Recv(in.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  });
  in.expect([&](size_t index) { return pattern(peer, index, 1); });
  return seconds / (2 * trips);
}

// The time for each message of a window that is all in flight at once.
double window(int count) {
  const int messages = std::clamp((1 << 26) / count, 1, 32);
  Floats floats(static_cast<size_t>(count) * messages);
  std::vector<MPI_Request> requests(messages);
  const int peer = rank ^ 1;
  const double seconds = time_and_refresh(floats, [&] {
    for (int message = 0; message < messages; ++message) {
      float* place = floats.data() + static_cast<size_t>(message) * count;
      rank % 2 == 0 ? MPI_Isend(place, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests[message])
                    : MPI_Irecv(place, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests[message]);
    }
    MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  });
  floats.expect([&](size_t index) { return pattern(rank & ~1, index, 1); });
  return seconds / messages;
}

double allreduce(int count) {
  Floats out(count);
  Floats in(count);
  const double seconds =
      time_and_refresh(out, [&] { MPI_Allreduce(out.data(), in.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); });
  in.expect([&](size_t index) {
    float sum = 0;
    for (int owner = 0; owner < ranks; ++owner) sum += pattern(owner, index, 1);
    return sum;
  });
  return seconds;
}

double bcast(int count) {
  Floats floats(count);
  const double seconds =
      time_and_refresh(floats, [&] { MPI_Bcast(floats.data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD); });
  floats.expect([&](size_t index) { return pattern(0, index, 1); });
  return seconds;
}

// `count` is a rank's whole buffer.
double alltoall(int count) {
  const size_t block = std::max(count / ranks, 1);
  Floats out(block * ranks);
  Floats in(block * ranks);
  const double seconds = time_and_refresh(out, [&] {
    MPI_Alltoall(out.data(), static_cast<int>(block), MPI_FLOAT, in.data(), static_cast<int>(block), MPI_FLOAT,
                 MPI_COMM_WORLD);
  });
  in.expect([&](size_t index) { return pattern(static_cast<int>(index / block), rank * block + index % block, 1); });
  return seconds;
}

// Both edge columns of a matrix with `rows` rows go to the neighbours in a ring.
double halo(int rows) {
  constexpr int width = 1000;
  Floats matrix(static_cast<size_t>(rows) * width);
  MPI_Datatype column{};
  MPI_Type_vector(rows, 1, width, MPI_FLOAT, &column);
  MPI_Type_commit(&column);
  const int left = (rank + ranks - 1) % ranks;
  const int right = (rank + 1) % ranks;
  const double seconds = time_and_refresh(matrix, [&] {
    std::array<MPI_Request, 4> requests{};
    MPI_Irecv(matrix.data(), 1, column, left, 0, MPI_COMM_WORLD, requests.data());
    MPI_Irecv(matrix.data() + width - 1, 1, column, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(matrix.data() + width - 2, 1, column, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(matrix.data() + 1, 1, column, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  });
  matrix.expect([&](size_t index) {
    if (index % width == 0) return pattern(left, index + width - 2, 1);
    return index % width == width - 1 ? pattern(right, index - width + 2, 1) : pattern(rank, index, 1);
  });
  MPI_Type_free(&column);
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks % 2 == 0, "it needs an even number of ranks");
  int gpus = 0;
  on_gpu = cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0;
  if (rank == 0 && !on_gpu) std::fprintf(stderr, "transfers: no GPU found, so these times are for host memory\n");

  const long largest = argc > 1 ? std::atol(argv[1]) : 256 << 20;
  const std::vector<std::string> chosen(argv + std::min(argc, 2), argv + argc);
  const std::vector<int> sizes{8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 256 << 20};
  const std::map<std::string, double (*)(int)> works{{"latency", latency},     {"window", window},
                                                     {"allreduce", allreduce}, {"bcast", bcast},
                                                     {"alltoall", alltoall},   {"halo", halo}};
  for (const auto& [name, work] : works) {
    if (!chosen.empty() && std::ranges::count(chosen, name) == 0) continue;
    for (const int bytes : name == "halo" ? std::vector{256, 4 << 10} : sizes) {
      if (bytes > largest) break;
      const double seconds = work(bytes / static_cast<int>(sizeof(float)));
      if (rank == 0) std::printf("%s %d %.2f\n", name.c_str(), bytes, seconds * 1e6);
      std::fflush(stdout);
    }
  }
  MPI_Finalize();
}
