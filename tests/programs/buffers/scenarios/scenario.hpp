#pragma once

#include <mpi.h>
#include <unistd.h>

#include <map>
#include <numeric>
#include <string>

#include "programs/buffers/gpu.hpp"
#include "programs/fail_job.hpp"

using gpu::Kind;
using gpu::Memory;

inline int rank;
inline int ranks;

/// Sizes, in ints, that take the path inside an MPI message, through shared memory, and from GPU to GPU.
constexpr int small = 25;
constexpr int middle = 5000;
constexpr int large = 600000;

inline std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define SCENARIO(name)                                                       \
  static void name();                                                        \
  static const bool name##_listed = scenarios().emplace(#name, name).second; \
  static void name()

inline void expect(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "rank %d: %s:%d: not so: %s\n", rank, file, line, condition);
  fail_job();
}
#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline std::vector<int> counting(int count, int first) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct Ints : Memory {
  Ints(int count, int first, Kind kind = Kind::plain) : Memory(kind, count * sizeof(int)) {
    write(counting(count, first));
  }

  [[nodiscard]] int count() const { return static_cast<int>(size() / sizeof(int)); }
  [[nodiscard]] bool count_from(int first) const { return read<int>() == counting(count(), first); }
};

/// From rank 0 to rank 1.
inline void pass_on(const Memory& memory, int count, int tag = 0) {
  rank == 0 ? MPI_Send(memory.data(), count, MPI_INT, 1, tag, MPI_COMM_WORLD)
            : MPI_Recv(memory.data(), count, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/// The sender looks at its request only once the receiver has the message, so a slow receiver cannot lose zero-copy.
inline void pass_on_patiently(const Memory& memory, int count) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Isend(memory.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) pass_on(memory, count);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/// A temporary file's name, which all ranks ask for together.
inline std::string shared_path(const std::string& stem) {
  int first_process = getpid();
  MPI_Bcast(&first_process, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return std::getenv("TMPDIR") + ("/" + stem + "-" + std::to_string(first_process));
}

inline bool driver_is_loaded() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

inline int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

/// One that this program's header may lack.
template <class... Arguments>
int call_by_name(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

/// A figure that only the stand-in driver keeps; zero on a real one.
inline size_t stand_in_figure(const char* name) {
  auto* figure = reinterpret_cast<size_t (*)()>(gpu::driver_symbol(name));
  return figure != nullptr ? figure() : 0;
}
