// Prints `started` before MPI_Init, so that a second run of the program would show, and then the sum of the ranks.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  dprintf(1, "started\n");
  MPI_Init(&argc, &argv);
  int rank = 0;
  int sum = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  dprintf(1, "sum %d\n", sum);
  return MPI_Finalize();
}
