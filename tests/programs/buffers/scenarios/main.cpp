// Situations that a random program seldom meets. Each passes by returning.
//
//   scenarios NAME...
#include "programs/buffers/scenarios/scenario.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> names(argv + 1, argv + argc);
  int provided = 0;
  MPI_Init_thread(&argc, &argv, names.at(0).starts_with("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  // From here on, every rank of the node has joined the shared memory.
  MPI_Barrier(MPI_COMM_WORLD);
  for (const std::string& name : names) {
    scenarios().at(name)();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) std::printf("%s passed\n", name.c_str());
    std::fflush(stdout);
  }
  MPI_Finalize();
}
