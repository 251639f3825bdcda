// One rank of the doctor's two-rank jobs. Built once for each MPI ABI.

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "base/environment.hpp"
#include "base/variables.hpp"
#include "doctor/probe/protocol.hpp"
#include "doctor/probe/support.hpp"
#include "pmpi/awareness.hpp"
#include "probe/job/rank_context.hpp"

namespace gpurun::doctor {
namespace {

std::vector<int> pattern(int count, int rank) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1 + 1000 * rank);
  return values;
}

/// The calls of each family, at one size. Each says whether this rank got the right data.
class Calls {
 public:
  Calls(int rank, int count, std::string folder)
      : rank_(rank),
        peer_(1 - rank),
        count_(count),
        folder_(std::move(folder)),
        own_(pattern(count, rank)),
        result_(std::vector<int>(count)) {}

  bool send() {
    if (rank_ == 0) MPI_Send(own_.data(), count_, MPI_INT, peer_, 0, MPI_COMM_WORLD);
    MPI_Recv(result_.data(), count_, MPI_INT, peer_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank_ == 1) MPI_Send(own_.data(), count_, MPI_INT, peer_, 0, MPI_COMM_WORLD);
    return has_peers();
  }

  bool isend() {
    std::array<MPI_Request, 2> requests{};
    MPI_Irecv(result_.data(), count_, MPI_INT, peer_, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(own_.data(), count_, MPI_INT, peer_, 0, MPI_COMM_WORLD, &requests[1]);
    for (MPI_Request& request : requests) wait(request);
    return has_peers();
  }

  bool bcast() {
    MPI_Bcast((rank_ == 0 ? own_ : result_).data(), count_, MPI_INT, 0, MPI_COMM_WORLD);
    const bool broadcast = rank_ == 0 || has_peers();
    const int half = count_ / 2;
    MPI_Alltoall(own_.data(), half, MPI_INT, result_.data(), half, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> expected(count_);
    for (const int from : {0, 1})
      std::copy_n(pattern(count_, from).begin() + rank_ * half, half, &expected[from * half]);
    return broadcast && result_.values() == expected;
  }

  bool allreduce() {
    MPI_Allreduce(own_.data(), result_.data(), count_, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return is_sum(result_);
  }

  bool ibcast() {
    MPI_Request request{};
    MPI_Ibcast((rank_ == 0 ? own_ : result_).data(), count_, MPI_INT, 0, MPI_COMM_WORLD, &request);
    wait(request);
    return rank_ == 0 || has_peers();
  }

  bool iallreduce() {
    MPI_Request request{};
    MPI_Iallreduce(own_.data(), result_.data(), count_, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    wait(request);
    return is_sum(result_);
  }

  bool reduce_local() {
    const DeviceArray sum(pattern(count_, peer_));
    MPI_Reduce_local(own_.data(), sum.data(), count_, MPI_INT, MPI_SUM);
    return is_sum(sum);
  }

  bool put() {
    int* exposed = nullptr;
    MPI_Win window{};
    MPI_Win_allocate(count_ * static_cast<MPI_Aint>(sizeof(int)), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed,
                     &window);
    MPI_Win_fence(0, window);
    MPI_Put(own_.data(), count_, MPI_INT, peer_, 0, count_, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(result_.data(), count_, MPI_INT, rank_, 0, count_, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return has_peers();
  }

  bool write_file() {
    const std::string name = folder_ + "/rank" + std::to_string(rank_);
    MPI_File file{};
    constexpr int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    if (MPI_File_open(MPI_COMM_SELF, name.c_str(), mode, MPI_INFO_NULL, &file) != MPI_SUCCESS) {
      throw std::runtime_error("MPI_File_open failed");
    }
    MPI_File_write_at(file, 0, own_.data(), count_, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, result_.data(), count_, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return result_.values() == pattern(count_, rank_);
  }

 private:
  static void wait(MPI_Request& request) { MPI_Wait(&request, MPI_STATUS_IGNORE); }
  [[nodiscard]] bool has_peers() const { return result_.values() == pattern(count_, peer_); }
  [[nodiscard]] bool is_sum(const DeviceArray& array) const {
    std::vector<int> sum = pattern(count_, 0);
    std::ranges::transform(sum, pattern(count_, 1), sum.begin(), std::plus());
    return array.values() == sum;
  }

  int rank_;
  int peer_;
  int count_;
  std::string folder_;
  DeviceArray own_;
  DeviceArray result_;
};

/// In the order of `protocol::families`.
constexpr std::array<bool (Calls::*)(), protocol::families.size()> tests{
    &Calls::send,       &Calls::isend,        &Calls::bcast, &Calls::allreduce, &Calls::ibcast,
    &Calls::iallreduce, &Calls::reduce_local, &Calls::put,   &Calls::write_file};

/// Rank 0 speaks while rank 1 waits, so that the next crash cannot come before the answer.
void say_together(int rank, std::string_view key, std::string_view value = "yes") {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) say(key, value);
  MPI_Barrier(MPI_COMM_WORLD);
}

void try_family(std::string_view family, int rank, const char* folder) {
  alarm(protocol::call_limit.count());
  const auto test = tests.at(std::ranges::find(protocol::families, family) - protocol::families.begin());
  int right = 1;
  // An MPI takes one path for small messages and another for large ones.
  for (const int count : {16, 1 << 18}) {
    Calls calls(rank, count, folder);
    if (!(calls.*test)()) right = 0;
  }
  MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  say_together(rank, family, right != 0 ? "works" : "wrong data");
}

void describe_mpi() {
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  std::ranges::replace(version, '\t', ' ');
  say("version", version.substr(0, version.find_first_of({",\n\0", 3})));

  auto [built, on] = pmpi::ask_about_cuda([](const char* name) { return dlsym(RTLD_DEFAULT, name); });
  if (!built && version.starts_with("MPICH Version")) {
    // MPICH answers only for both at once. Built for CUDA, it links the runtime and names the option.
    built = dlsym(RTLD_DEFAULT, "cudaGetDeviceCount") != nullptr || version.find("--with-cuda=/") != std::string::npos;
  }
  if (built) say("built", *built ? "yes" : "no");
  if (on) say("on", *on ? "yes" : "no");
}

/// Before MPI_Init, as programs do, since an MPI may look for a context then.
void choose_gpu() {
  const auto context = probe::detect_rank(current_environment());
  use_gpu(number_variable<int>(variables::device).value_or(context ? context->local_rank : 0));
}

}  // namespace
}  // namespace gpurun::doctor

/// The words are a folder for files, and the families to try.
extern "C" [[gnu::visibility("default")]] void gpurun_probe_mpi(int count, char* const* words) try {
  using namespace gpurun::doctor;
  const Arguments families = Arguments(words, count).subspan(1);
  if (!families.empty()) choose_gpu();
  MPI_Init(nullptr, nullptr);
  // The MPI has put in handlers of its own.
  report_signals();
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 0) describe_mpi();
  say("size", std::to_string(size));
  if (size == 2) {
    say_together(rank, "ready");
    for (const char* family : families) try_family(family, rank, words[0]);
  }
  MPI_Finalize();
  say("finished");
} catch (const std::exception& failure) {
  gpurun::doctor::say("error", failure.what());
  raise(SIGKILL);
}
