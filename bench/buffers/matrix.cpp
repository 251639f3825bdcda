// Times MPI calls on device memory, and checks each against the same call on host memory. It is plain MPI and CUDA.
//
//   matrix CALL:MEMORY:BYTES...
//
// It prints each cell with its microseconds, the median of the slowest rank's times, or with "wrong".
// A call of over 5 ms is timed once, and one on fresh memory three times. MATRIX_SLOW_REPEATS=N raises both to N + 1.
// With MATRIX_PROFILE=libcupti.so, the first and the last rank print where in the driver their time went.
// MATRIX_IS_PEER=1 saves time in two ways that can only flatter the MPI. Results over 32 MiB are not checked. And from
// 32 MiB on, a call that would take half a second, to judge by its last size, is not run: it prints ">" and that time.
#include <unistd.h>

#include <memory>
#include <sstream>
#include <utility>

#include "driver_profile.hpp"
#include "matrix_calls.hpp"
#include "programs/buffers/gpu.hpp"

namespace {

struct Cell {
  explicit Cell(const std::string& word) {
    std::istringstream parts(word);
    std::getline(std::getline(parts, call, ':'), memory, ':') >> bytes;
  }
  [[nodiscard]] bool is_one_sided() const { return call.starts_with("put_") || call.starts_with("get_"); }
  /// The least calls have a few numbers for each peer.
  [[nodiscard]] size_t room() const { return std::max(bytes, size_t{256}); }

  std::string call;
  std::string memory;
  size_t bytes = 0;
};

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// The two buffers of a call, in one kind of memory.
class Buffers {
 public:
  Buffers(const std::string& memory, size_t bytes) : bytes_(bytes) {
    const std::map<std::string, gpu::Kind> kinds{{"malloc", gpu::Kind::plain},    {"fresh", gpu::Kind::plain},
                                                 {"slice", gpu::Kind::plain},     {"pool", gpu::Kind::pooled},
                                                 {"managed", gpu::Kind::managed}, {"mapped", gpu::Kind::mapped},
                                                 {"host", gpu::Kind::host}};
    constexpr size_t huge = size_t{6} << 30;
    first_ = std::make_unique<gpu::Memory>(kinds.at(memory), memory == "slice" ? huge : bytes);
    if (memory != "slice") second_ = std::make_unique<gpu::Memory>(kinds.at(memory), bytes);
    out = first_->data<float>();
    in = second_ ? second_->data<float>() : out + huge / 2 / sizeof(float);
  }

  MPI_Win window_over(float* base) {
    if (!windows_.contains(base))
      MPI_Win_create(base, static_cast<MPI_Aint>(bytes_), sizeof(float), MPI_INFO_NULL, MPI_COMM_WORLD,
                     &windows_[base]);
    return windows_[base];
  }
  void free_windows() {
    for (float* base : {in, out}) {
      if (windows_.contains(base)) MPI_Win_free(&windows_[base]);
    }
  }

  float* out;
  float* in;

 private:
  size_t bytes_;
  std::unique_ptr<gpu::Memory> first_;
  std::unique_ptr<gpu::Memory> second_;
  std::map<float*, MPI_Win> windows_;
};

double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

struct Timing {
  size_t bytes = 0;
  double seconds = 0;

  /// A short call's time says too little.
  [[nodiscard]] bool is_too_slow_for(size_t more_bytes) const {
    return bytes >= size_t{1} << 20 && more_bytes > bytes &&
           seconds * static_cast<double>(more_bytes) / static_cast<double>(bytes) > 0.5;
  }
};

class Matrix {
 public:
  explicit Matrix(size_t largest)
      : largest_(largest),
        input_(largest / sizeof(float)),
        expected_(input_.size()),
        input_on_gpu_(gpu::Kind::plain, largest),
        found_(gpu::Kind::pinned, largest) {
    MPI_Comm_rank(MPI_COMM_WORLD, &on_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &on_.ranks);
    const int is_periodic = 1;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &on_.ranks, &is_periodic, 0, &on_.ring);
    // Sums of these are exact.
    for (size_t index = 0; index < input_.size(); ++index)
      input_[index] = static_cast<float>(1 + (index + size_t{17} * on_.rank) % 1021);
    input_on_gpu_.write(input_);
    // The driver calls it until the process ends.
    if (const char* cupti = std::getenv("MATRIX_PROFILE")) profile_ = new DriverProfile(cupti);
  }
  ~Matrix() {
    for (auto& [memory, buffers] : buffers_) buffers->free_windows();
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  /// Call it for all cells first. gpurun opens what follows a free only after some uses, so their order would matter.
  void allocate_for(const Cell& cell) {
    auto& buffers = buffers_[cell.memory];
    if (!buffers) buffers = std::make_unique<Buffers>(cell.memory, cell.memory == "fresh" ? cell.room() : largest_);
  }

  void measure(const Cell& cell) {
    const std::string name = cell.call + ":" + cell.memory + ":" + std::to_string(cell.bytes);
    Timing& last = last_timings_[{cell.call, cell.memory}];
    const bool is_skipped = is_peer_ && cell.bytes >= long_call && last.is_too_slow_for(cell.bytes);
    const bool is_checked = !is_skipped && (!is_peer_ || cell.bytes <= long_call);
    on_.count = static_cast<int>(cell.bytes / sizeof(float));
    on_.block = std::max(on_.count / on_.ranks, 1);
    if (is_checked) find_expected(cell);
    if (!is_skipped) last = {cell.bytes, median_seconds(cell)};
    const bool is_wrong = is_checked && differs_on_some_rank(cell);
    if (profile_ != nullptr && (on_.rank == 0 || on_.rank == on_.ranks - 1))
      std::fprintf(stderr, "%s on rank %d:%s\n", name.c_str(), on_.rank, profile_->take().c_str());
    if (on_.rank != 0) return;
    std::printf("%s ", name.c_str());
    is_wrong ? std::printf("wrong\n") : std::printf("%s%.2f\n", is_skipped ? ">" : "", last.seconds * 1e6);
    std::fflush(stdout);
  }

 private:
  static constexpr size_t long_call = size_t{32} << 20;

  bool differs_on_some_rank(const Cell& cell) {
    if (cell.memory == "host") std::memcpy(found_.data(), on_.in, cell.room());
    if (cell.memory != "host") GPU_CALL(cuMemcpyDtoH, found_.data(), address_of(on_.in), cell.room());
    return slowest(std::memcmp(found_.data(), expected_.data(), cell.room()) != 0 ? 1 : 0) > 0;
  }

  void find_expected(const Cell& cell) {
    // Not every MPI makes windows over host memory of the program's, and these calls move what the ring does.
    const std::pair key(cell.is_one_sided() ? "ring" : cell.call, cell.bytes);
    if (std::exchange(expected_for_, key) == key) return;
    std::memset(expected_.data(), 0, cell.room());
    on_.out = input_.data();
    on_.in = expected_.data();
    calls_.at(key.first)(on_);
  }

  void take_buffers(const Cell& cell) {
    auto& buffers = buffers_[cell.memory];
    if (cell.memory == "fresh") buffers.reset();
    allocate_for(cell);
    on_.out = buffers->out;
    on_.in = buffers->in;
    if (cell.is_one_sided()) on_.win = buffers->window_over(cell.call.starts_with("put") ? on_.in : on_.out);
  }

  /// With a kernel, as a program would, which also brings managed memory to the GPU.
  void fill(const Cell& cell, bool with_input) const {
    if (cell.memory == "host") {
      std::memset(on_.in, 0, cell.room());
      with_input ? std::memcpy(on_.out, input_.data(), cell.room()) : std::memset(on_.out, 0, cell.room());
      return;
    }
    GPU_CALL(cuMemsetD32Async, address_of(on_.in), 0, cell.room() / 4, nullptr);
    GPU_CALL(cuMemsetD32Async, address_of(on_.out), 0, cell.room() / 4, nullptr);
    if (with_input)
      GPU_CALL(cuMemcpyAsync, address_of(on_.out), address_of(input_on_gpu_.data()), cell.room(), nullptr);
    GPU_CALL(cuCtxSynchronize);
  }

  double median_seconds(const Cell& cell) {
    const auto call = calls_.at(cell.call);
    const bool is_fresh = cell.memory == "fresh";
    const auto once = [&](DriverProfile* profile = nullptr) {
      if (is_fresh) take_buffers(cell), fill(cell, true);
      MPI_Barrier(MPI_COMM_WORLD);
      if (profile != nullptr) profile->set_counting(true);
      const double began = MPI_Wtime();
      call(on_);
      const double seconds = MPI_Wtime() - began;
      if (profile != nullptr) profile->set_counting(false);
      return seconds;
    };
    const auto in_epoch = [&](bool with_input, auto work) {
      fill(cell, with_input);
      if (cell.call.ends_with("_fence")) MPI_Win_fence(0, on_.win);
      if (cell.call.ends_with("_flush")) MPI_Win_lock_all(0, on_.win);
      work();
      if (cell.call.ends_with("_fence")) MPI_Win_fence(MPI_MODE_NOSUCCEED, on_.win);
      if (cell.call.ends_with("_flush")) MPI_Win_unlock_all(on_.win);
      MPI_Barrier(MPI_COMM_WORLD);
    };
    take_buffers(cell);
    // The first run is on other data, so that a stale copy shows.
    in_epoch(false, once);
    std::vector<double> times(1);
    in_epoch(true, [&] {
      constexpr double seconds_a_cell = 2e-3;
      static const int slow_repeats =
          std::getenv("MATRIX_SLOW_REPEATS") != nullptr ? std::atoi(std::getenv("MATRIX_SLOW_REPEATS")) : 0;
      const double first = times[0] = slowest(once());
      const int repeats = first > 5e-3 ? slow_repeats
                          : is_fresh   ? std::max(slow_repeats, 2)
                                       : std::clamp(static_cast<int>(seconds_a_cell / first), 4, 40);
      std::generate_n(std::back_inserter(times), repeats, [&] { return once(profile_); });
    });
    MPI_Allreduce(MPI_IN_PLACE, times.data(), static_cast<int>(times.size()), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  size_t largest_;
  std::map<std::string, void (*)(const Arguments&)> calls_ = matrix_calls();
  bool is_peer_ = std::getenv("MATRIX_IS_PEER") != nullptr;
  std::map<std::pair<std::string, std::string>, Timing> last_timings_;
  DriverProfile* profile_ = nullptr;
  Arguments on_{};
  std::vector<float> input_;
  std::vector<float> expected_;
  std::pair<std::string, size_t> expected_for_;
  gpu::Memory input_on_gpu_;
  gpu::Memory found_;
  std::map<std::string, std::unique_ptr<Buffers>> buffers_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<Cell> cells(argv + 1, argv + argc);
  if (cells.empty()) return std::fprintf(stderr, "usage: matrix CALL:MEMORY:BYTES...\n"), 2;
  gpu::select(gpu::own());
  MPI_Init(&argc, &argv);
  {
    Matrix matrix(std::ranges::max(cells, {}, &Cell::room).room());
    for (const Cell& cell : cells) matrix.allocate_for(cell);
    for (const Cell& cell : cells) {
      // Ends a job that hangs.
      alarm(3 + (cell.bytes >> 24));
      matrix.measure(cell);
    }
  }
  MPI_Finalize();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "matrix: %s\n", failure.what());
  return 1;
}
