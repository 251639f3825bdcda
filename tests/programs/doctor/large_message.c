// Sends one message that is large enough for an MPI to read it straight from the sender's memory.

#include <mpi.h>
#include <stdio.h>

int main(void) {
  enum { count = 1 << 18 };
  static int values[count];
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    values[count - 1] = 42;
    MPI_Send(values, count, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else if (rank == 1) {
    MPI_Recv(values, count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("received %d\n", values[count - 1]);
  }
  return MPI_Finalize();
}
