// Times MPI calls on host memory, to show what gpurun adds to them.
//
//   host-calls [cuda] [mapped] [threads] [between]
//
// With `cuda` it starts CUDA first, and with `mapped` the buffers lie in a large array and not on the heap.
// With `threads` it asks for MPI_THREAD_MULTIPLE, as mpi4py does.
// Each line is `work nanoseconds added`, for one call: the time of the MPI library's own functions, and what the
// functions that the program is linked to take beyond that. The two take turns, since a core's speed wanders.
// Ranks send to themselves, which leaves out the time that a message takes between cores. With `between`, all
// ranks exchange 8 B and 1 MiB instead, which is meant for several nodes.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace {

struct Calls {
  decltype(&MPI_Send) send = MPI_Send;
  decltype(&MPI_Recv) receive = MPI_Recv;
  decltype(&MPI_Isend) start_send = MPI_Isend;
  decltype(&MPI_Irecv) start_receive = MPI_Irecv;
  decltype(&MPI_Wait) wait = MPI_Wait;
  decltype(&MPI_Allreduce) allreduce = MPI_Allreduce;
  decltype(&MPI_Iallreduce) start_allreduce = MPI_Iallreduce;
  decltype(&MPI_Bcast) bcast = MPI_Bcast;
  decltype(&MPI_Alltoall) alltoall = MPI_Alltoall;
};

Calls calls_of_the_library() {
  Dl_info holder{};
  dladdr(dlsym(RTLD_NEXT, "MPI_Comm_rank"), &holder);
  void* library = dlopen(holder.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  // The dlsym that gpurun exports would lead back to gpurun.
  const auto look_up = reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym"));
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(look_up(library, name));
  };
  Calls calls;
  bind(calls.send, "MPI_Send");
  bind(calls.receive, "MPI_Recv");
  bind(calls.start_send, "MPI_Isend");
  bind(calls.start_receive, "MPI_Irecv");
  bind(calls.wait, "MPI_Wait");
  bind(calls.allreduce, "MPI_Allreduce");
  bind(calls.start_allreduce, "MPI_Iallreduce");
  bind(calls.bcast, "MPI_Bcast");
  bind(calls.alltoall, "MPI_Alltoall");
  return calls;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Work>
void report(const std::string& name, int calls_in_work, Work work, int rounds = 2000, int turns = 201) {
  const auto nanoseconds = [&](const Calls& calls) {
    const double began = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) work(calls);
    return (MPI_Wtime() - began) / rounds / calls_in_work * 1e9;
  };
  const Calls own = calls_of_the_library();
  std::vector<double> alone;
  std::vector<double> added;
  for (int turn = 0; turn < turns; ++turn) {
    alone.push_back(nanoseconds(own));
    added.push_back(nanoseconds(Calls{}) - alone.back());
  }
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::printf("%s %.1f %.1f\n", name.c_str(), median(alone), median(added));
}

void report_between_ranks(int rank, int bytes) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int count = bytes / static_cast<int>(sizeof(double));
  const int block = std::max(count / ranks, 1);
  std::vector<double> out(count + ranks);
  std::vector<double> in(out.size());
  // Among that many large collectives, one has a vote.
  const auto time = [&](const char* name, auto work) {
    report(name + (":" + std::to_string(bytes)), 1, work, 64, count > 1 ? 21 : 101);
  };
  time("ring", [&](const Calls& mpi) {
    MPI_Request receiving{};
    mpi.start_receive(in.data(), count, MPI_DOUBLE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &receiving);
    mpi.send(out.data(), count, MPI_DOUBLE, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
    mpi.wait(&receiving, MPI_STATUS_IGNORE);
  });
  time("allreduce",
       [&](const Calls& mpi) { mpi.allreduce(out.data(), in.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); });
  // With one root, that would run ahead.
  int root = 0;
  time("bcast", [&](const Calls& mpi) { mpi.bcast(in.data(), count, MPI_DOUBLE, ++root % ranks, MPI_COMM_WORLD); });
  time("alltoall", [&](const Calls& mpi) {
    mpi.alltoall(out.data(), block, MPI_DOUBLE, in.data(), block, MPI_DOUBLE, MPI_COMM_WORLD);
  });
  const auto overlap = [&](const Calls& mpi, MPI_Comm comm) {
    MPI_Request request{};
    mpi.start_allreduce(out.data(), in.data(), count, MPI_DOUBLE, MPI_SUM, comm, &request);
    mpi.wait(&request, MPI_STATUS_IGNORE);
  };
  time("iallreduce", [&](const Calls& mpi) { overlap(mpi, MPI_COMM_WORLD); });
  // The worst case: each of a communicator's first calls has a vote.
  constexpr int first_calls = 16;
  const auto on_new_communicator = [&](const Calls& mpi) {
    MPI_Comm comm{};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int call = 0; call < first_calls; ++call) overlap(mpi, comm);
    MPI_Comm_free(&comm);
  };
  report("first_iallreduces:" + std::to_string(bytes), first_calls, on_new_communicator, 1, 201);
}

}  // namespace

int main(int argc, char** argv) {
  const auto has = [&](std::string_view word) { return std::find(argv + 1, argv + argc, word) != argv + argc; };
  int provided = 0;
  MPI_Init_thread(&argc, &argv, has("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  if (has("cuda") && cudaFree(nullptr) != cudaSuccess) std::fprintf(stderr, "host-calls: CUDA did not start\n");
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (has("between")) {
    for (const int bytes : {8, 1 << 20}) report_between_ranks(rank, bytes);
    return MPI_Finalize();
  }
  MPI_Comm alone{};
  MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &alone);
  std::vector<double> numbers(has("mapped") ? 1 << 23 : 2);
  double* out = numbers.data();
  double* in = &numbers[1];
  *out = 1;

  report("blocking", 2, [&](const Calls& mpi) {
    mpi.send(out, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD);
    mpi.receive(in, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  report("nonblocking", 4, [&](const Calls& mpi) {
    MPI_Request receiving{};
    MPI_Request sending{};
    mpi.start_receive(in, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &receiving);
    mpi.start_send(out, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &sending);
    mpi.wait(&receiving, MPI_STATUS_IGNORE);
    mpi.wait(&sending, MPI_STATUS_IGNORE);
  });
  report("allreduce", 1, [&](const Calls& mpi) { mpi.allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, alone); });
  MPI_Comm_free(&alone);
  MPI_Finalize();
  return *in == *out ? 0 : 1;
}
