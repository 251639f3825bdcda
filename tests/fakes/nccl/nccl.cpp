// A stand-in for libnccl.so.2, on any CUDA driver. Its ranks exchange files in TMPDIR, and each call waits for its end.
//
//   FAKE_NCCL_FAILS   the rank on which ncclCommInitRank fails. The others then wait for it for ever, as with NCCL.
//   FAKE_NCCL_BREAKS  the rank on which the third ncclAllReduce fails. The others' streams then wait for an abort.
//   FAKE_NCCL_BLOCKS  where those others then block for ever: in that `call`, as while they connect, or in the `abort`.
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <utility>

#include "programs/buffers/gpu.hpp"

namespace {

using Bytes = std::vector<char>;

struct UniqueId {
  char folder[128];
};

enum Type { int8, uint8, int32, uint32, int64, uint64, float16, float32, float64 };
enum Operation { sum, product, maximum, minimum };
constexpr size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8};
constexpr int system_error = 2;

struct Comm {
  std::filesystem::path folder;
  int rank;
  int size;
  std::vector<int> sent = std::vector<int>(size);
  std::vector<int> received = sent;
  int allreduces = 0;
  bool has_failed = false;
  gpu::Memory is_aborted{gpu::Kind::pinned, 4096};

  [[nodiscard]] std::string file(int from, int to, int number) const {
    return folder / (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number));
  }
  void send(int peer, const Bytes& bytes) {
    const std::string name = file(rank, peer, sent[peer]++);
    std::ofstream(name + ".part").write(bytes.data(), std::ssize(bytes));
    std::filesystem::rename(name + ".part", name);
  }
  Bytes receive(int peer) {
    const std::string name = file(peer, rank, received[peer]++);
    while (!std::filesystem::exists(name)) usleep(500);
    Bytes bytes(std::filesystem::file_size(name));
    std::ifstream(name).read(bytes.data(), std::ssize(bytes));
    std::filesystem::remove(name);
    return bytes;
  }
  std::vector<Bytes> share(const Bytes& own) {
    std::vector<Bytes> all(size);
    for (int peer = 0; peer < size; ++peer) send(peer, own);
    for (int peer = 0; peer < size; ++peer) all[peer] = receive(peer);
    return all;
  }
};

Bytes download(CUdeviceptr from, size_t size, CUstream stream) {
  Bytes bytes(size);
  GPU_CALL(cuStreamSynchronize, stream);
  GPU_CALL(cuMemcpyDtoH, bytes.data(), from, size);
  return bytes;
}

int upload(CUdeviceptr to, const char* bytes, size_t size) {
  GPU_CALL(cuMemcpyHtoD, to, bytes, size);
  GPU_CALL(cuStreamSynchronize, CU_STREAM_LEGACY);
  return 0;
}

template <class Number>
void combine(Bytes& total, const Bytes& more, Operation operation) {
  auto* left = reinterpret_cast<Number*>(total.data());
  const auto* right = reinterpret_cast<const Number*>(more.data());
  for (size_t at = 0; at < total.size() / sizeof(Number); ++at) {
    if (operation == sum) left[at] += right[at];
    if (operation == product) left[at] *= right[at];
    if (operation == maximum) left[at] = std::max(left[at], right[at]);
    if (operation == minimum) left[at] = std::min(left[at], right[at]);
  }
}

Bytes reduce(CUdeviceptr from, size_t count, Type type, Operation operation, Comm* comm, CUstream stream) {
  // No test reduces 16-bit floats, which older compilers lack.
  constexpr decltype(&combine<int>) combiners[] = {combine<int8_t>,   combine<uint8_t>, combine<int32_t>,
                                                   combine<uint32_t>, combine<int64_t>, combine<uint64_t>,
                                                   nullptr,           combine<float>,   combine<double>};
  std::vector<Bytes> all = comm->share(download(from, count * sizes[type], stream));
  for (int peer = 1; peer < comm->size; ++peer) combiners[type](all[0], all[peer], operation);
  return all[0];
}

void block_if_asked(std::string_view place) {
  const char* asked = std::getenv("FAKE_NCCL_BLOCKS");
  while (asked != nullptr && asked == place) pause();
}

thread_local std::vector<std::function<void()>> grouped_receives;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

const char* ncclGetErrorString(int) { return "unhandled system error"; }

int ncclGetUniqueId(UniqueId* id) {
  std::snprintf(id->folder, sizeof id->folder, "%s/nccl-XXXXXX", std::filesystem::temp_directory_path().c_str());
  return mkdtemp(id->folder) != nullptr ? 0 : system_error;
}

int ncclCommInitRank(void** made, int size, UniqueId id, int rank) {
  const char* failing = std::getenv("FAKE_NCCL_FAILS");
  if (failing != nullptr && std::atoi(failing) == rank) return system_error;
  auto* comm = new Comm{id.folder, rank, size};
  comm->share({});
  *made = comm;
  return 0;
}

int ncclCommGetAsyncError(void*, int* failure) { return *failure = 0; }
int ncclCommAbort(Comm* comm) {
  if (!comm->has_failed) block_if_asked("abort");
  std::atomic_ref(*comm->is_aborted.data<uint32_t>()) = 1;
  return 0;
}

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, Type type, Operation operation, Comm* comm,
                  CUstream stream) {
  if (const char* breaking = std::getenv("FAKE_NCCL_BREAKS"); breaking != nullptr && ++comm->allreduces == 3) {
    comm->has_failed = std::atoi(breaking) == comm->rank;
    if (comm->has_failed) return system_error;
    block_if_asked("call");
    *comm->is_aborted.data<uint32_t>() = 0;
    GPU_CALL(cuStreamWaitValue32, stream, reinterpret_cast<CUdeviceptr>(comm->is_aborted.data()), 1, 0);
    return 0;
  }
  return upload(to, reduce(from, count, type, operation, comm, stream).data(), count * sizes[type]);
}

int ncclReduce(CUdeviceptr from, CUdeviceptr to, size_t count, Type type, Operation operation, int root, Comm* comm,
               CUstream stream) {
  const Bytes total = reduce(from, count, type, operation, comm, stream);
  return comm->rank == root ? upload(to, total.data(), total.size()) : 0;
}

int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count, Type type, Operation operation, Comm* comm,
                      CUstream stream) {
  const size_t share = count * sizes[type];
  return upload(to, reduce(from, count * comm->size, type, operation, comm, stream).data() + comm->rank * share, share);
}

int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, Type type, int root, Comm* comm, CUstream stream) {
  const size_t size = count * sizes[type];
  return upload(to, comm->share(comm->rank == root ? download(from, size, stream) : Bytes())[root].data(), size);
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, Type type, Comm* comm, CUstream stream) {
  for (const Bytes& block : comm->share(download(from, count * sizes[type], stream)))
    upload(std::exchange(to, to + block.size()), block.data(), block.size());
  return 0;
}

int ncclGroupStart() { return 0; }

int ncclSend(CUdeviceptr from, size_t count, Type type, int peer, Comm* comm, CUstream stream) {
  comm->send(peer, download(from, count * sizes[type], stream));
  return 0;
}

int ncclRecv(CUdeviceptr to, size_t count, Type type, int peer, Comm* comm, CUstream) {
  grouped_receives.emplace_back([=] { upload(to, comm->receive(peer).data(), count * sizes[type]); });
  return 0;
}

int ncclGroupEnd() {
  for (const auto& receive : std::exchange(grouped_receives, {})) receive();
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
