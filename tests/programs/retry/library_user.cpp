// library-user STEP...: takes the steps in order, and prints what it saw as one line of JSON.
//
//   init      MPI_Init                     bind     gpurun::bind, and again from other threads
//   cuda      start the CUDA driver        info     gpurun::mpi_info
//   guards    move device memory through each kind of guard
//   unguarded give MPI a device pointer
#include <cuda.h>
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <future>
#include <gpurun/gpurun.hpp>
#include <map>
#include <string>
#include <vector>

#define QUOTE(name) #name
#define CUDA(name, ...) check(#name, reinterpret_cast<decltype(&(name))>(driver(QUOTE(name)))(__VA_ARGS__))

namespace {

std::string seen;

void note(const std::string& key, const std::string& text) { seen += ", \"" + key + "\": \"" + text + '"'; }
void note(const std::string& key, int number) { seen += ", \"" + key + "\": " + std::to_string(number); }

void* driver(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : throw std::runtime_error("there is no CUDA driver");
}

void check(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(call + (" gave " + std::to_string(result)));
}

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

/// As the CUDA runtime does: the thread's context if it has one, and otherwise that of GPU 0.
void use_gpu() {
  CUcontext context{};
  CUdevice gpu{};
  std::array<char, 32> pci{};
  CUDA(cuInit, 0);
  CUDA(cuCtxGetCurrent, &context);
  if (context == nullptr) {
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA(cuCtxSetCurrent, context);
  }
  CUDA(cuCtxGetDevice, &gpu);
  CUDA(cuDeviceGetPCIBusId, pci.data(), pci.size(), gpu);
  note("gpu_in_use", pci.data());
}

class DeviceArray {
 public:
  DeviceArray(size_t count, int value) : count_(count) {
    const std::vector<int> values(count, value);
    CUDA(cuMemAlloc, &address_, count * sizeof(int));
    CUDA(cuMemcpyHtoD, address_, values.data(), count * sizeof(int));
  }

  [[nodiscard]] int* data() const { return reinterpret_cast<int*>(address_); }
  [[nodiscard]] std::vector<int> values() const {
    std::vector<int> copy(count_);
    CUDA(cuMemcpyDtoH, copy.data(), address_, count_ * sizeof(int));
    return copy;
  }

 private:
  CUdeviceptr address_{};
  size_t count_;
};

std::pair<int, int> rank_and_size() {
  std::pair<int, int> result;
  MPI_Comm_rank(MPI_COMM_WORLD, &result.first);
  MPI_Comm_size(MPI_COMM_WORLD, &result.second);
  return result;
}

void bind_step() {
  note("bound_before", static_cast<bool>(gpurun::placement()));
  std::array<std::future<gpurun::Placement>, 3> others;
  const gpurun::Placement place = gpurun::bind().value();
  for (auto& other : others) other = std::async(std::launch::async, [] { return gpurun::bind().value(); });
  for (auto& other : others) expect(other.get().cpus == place.cpus, "a second bind gave another placement");
  note("rank", place.rank);
  note("local_rank", place.local_rank);
  note("local_size", place.local_size);
  note("device", place.device);
  note("cores", place.cores);
  note("cpus", place.cpus);
  note("numa", place.numa);
  note("gpu", place.gpu);
  cpu_set_t affinity;
  sched_getaffinity(0, sizeof affinity, &affinity);
  std::string cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) cpus += CPU_ISSET(cpu, &affinity) ? std::to_string(cpu) + " " : "";
  note("affinity", cpus);
}

void info_step() {
  const gpurun::MpiInfo info = gpurun::mpi_info().value();
  note("cuda_aware", info.cuda_aware);
  note("intercepted", info.intercepted);
  note("buffers", info.buffer_mode == GPURUN_BUFFERS_DIRECT ? "direct" : "staged");
}

void guard_round(int count) {
  const auto [rank, size] = rank_and_size();
  const DeviceArray mine(count, rank + 1);
  const DeviceArray sum(count, -1);
  {
    const auto from = gpurun::guard_read(mine.data(), count).value();
    const auto to = gpurun::guard_overwrite(sum.data(), count).value();
    MPI_Allreduce(from.data(), to.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  expect(sum.values() == std::vector(count, size * (size + 1) / 2), "the sum is wrong");

  const DeviceArray inbox(count + 5, -1);
  auto from = gpurun::guard_read(mine.data(), count).value();
  auto to = gpurun::guard_read_write(inbox.data(), count + 5).value();
  const int left = (rank + size - 1) % size;
  MPI_Sendrecv(from.data(), count, MPI_INT, (rank + 1) % size, 0, to.data(), count + 5, MPI_INT, left, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  to.close().value();
  std::vector expected(count, left + 1);
  expected.resize(count + 5, -1);
  expect(inbox.values() == expected, "a short message is wrong, or has changed the rest of the buffer");
}

void guards_step() {
  use_gpu();
  for (const int count : {1, 1001, 1 << 20}) guard_round(count);
  const DeviceArray kept(8, 7);
  try {
    const auto guard = gpurun::guard_overwrite(kept.data(), 8).value();
    note("guard_copies", guard.data() != kept.data());
    if (guard.data() != kept.data()) guard.data()[0] = 0;
    throw std::out_of_range("on purpose");
  } catch (const std::out_of_range&) {
    expect(kept.values() == std::vector(8, 7), "a guard copied back while an exception unwound");
  }
}

void unguarded_step() {
  use_gpu();
  const DeviceArray values(1000, rank_and_size().first + 1);
  MPI_Allreduce(MPI_IN_PLACE, values.data(), 1000, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  note("sum", values.values().back());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> steps{
      {"init", [] { MPI_Init(nullptr, nullptr); }},
      {"cuda", [] { CUDA(cuInit, 0); }},
      {"bind", bind_step},
      {"info", info_step},
      {"guards", guards_step},
      {"unguarded", unguarded_step},
  };
  int status = 0;
  try {
    for (int word = 1; word < argc; ++word) steps.at(argv[word])();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "library-user: %s\n", failure.what());
    status = 3;
  }
  dprintf(1, "{\"pid\": %d%s}\n", getpid(), seen.c_str());
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized != 0 && status == 0) MPI_Finalize();
  return status;
}
