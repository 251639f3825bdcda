// Runs seeded random MPI programs on host memory and again on memory of every kind, and compares all that they see.
//
//   differential FIRST_SEED PROGRAMS MOST_ELEMENTS [host] [threads] [no-windows] [plain] [windows [static]]
//   [partitions] [messages] [no-any-source]
//
// With `host` it runs the first pass alone, so that the digest can be had from the MPI without gpurun.
// With `windows`, `partitions` or `messages`, all programs are of that kind.
// SHOW_TRACE=1 prints each call.
#include <algorithm>
#include <array>

#include "programs/buffers/differential/pass.hpp"
#include "programs/fail_job.hpp"

namespace {

constexpr std::array programs{
    point_to_point,      point_to_point,      point_to_point,       exchange, moving_collective, moving_collective,
    reducing_collective, reducing_collective, neighbour_collective, packing,  file_io,           one_sided};

std::vector<std::string> run(void (*program)(Pass&), uint64_t seed, bool on_gpu, int most_elements) {
  Pass pass(seed, on_gpu, most_elements);
  pass.note("seed", static_cast<long long>(seed));
  program(pass);
  pass.note_buffers();
  // The next program's wildcards must not meet this one's messages.
  MPI_Barrier(MPI_COMM_WORLD);
  return pass.trace;
}

bool agree(const std::vector<std::string>& expected, const std::vector<std::string>& found, int rank) {
  const auto [want, have] = std::ranges::mismatch(expected, found);
  if (want == expected.end() && have == found.end()) return true;
  std::fprintf(stderr, "rank %d differs:\n", rank);
  for (auto line = expected.begin(); line != want; ++line) std::fprintf(stderr, "  %s\n", line->c_str());
  std::fprintf(stderr, "  host: %s\n  gpu:  %s\n", want != expected.end() ? want->c_str() : "",
               have != found.end() ? have->c_str() : "");
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto has = [&](const char* word) { return std::ranges::count(words, word) != 0; };
  const bool host_only = has("host");
  Pass::always_plain = has("plain");
  Pass::has_dynamic_windows = !has("static");
  Pass::has_any_source = !has("no-any-source");
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, has("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (!host_only) gpu::select(gpu::own());
  const int first = std::stoi(words.at(0));
  const int count = std::stoi(words.at(1));
  const int most_elements = std::stoi(words.at(2));
  std::vector<char> attached(size_t{16} * 16 * (most_elements + 2000));
  MPI_Buffer_attach(attached.data(), static_cast<int>(attached.size()));

  unsigned long long digest = 0;
  for (int seed = first; seed < first + count; ++seed) {
    const auto program = has("windows")      ? device_window
                         : has("partitions") ? partitioned
                         : has("messages")   ? programs[seed % 4]
                                             : programs[seed % programs.size()];
    if (has("no-windows") && program == one_sided) continue;
    const auto expected = run(program, seed, false, most_elements);
    for (const std::string& line : expected) digest = digest * 31 + std::hash<std::string>{}(line);
    if (!host_only && !agree(expected, run(program, seed, true, most_elements), rank)) fail_job();
  }
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UNSIGNED_LONG_LONG, MPI_BXOR, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%d programs agree, digest %016llx\n", count, digest);
  void* detached = nullptr;
  MPI_Buffer_detach(static_cast<void*>(&detached), &provided);
  MPI_Finalize();
}
