// A PMPI profiler that counts calls, and prints the counts at the end.
#include <mpi.h>
#include <stdio.h>

static int sends, receives, reductions;

int MPI_Send(const void* buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm) {
  ++sends;
  return PMPI_Send(buffer, count, type, rank, tag, comm);
}

int MPI_Recv(void* buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, MPI_Status* status) {
  ++receives;
  return PMPI_Recv(buffer, count, type, rank, tag, comm, status);
}

int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  ++reductions;
  return PMPI_Allreduce(from, to, count, type, op, comm);
}

int MPI_Finalize(void) {
  printf("profiler: %d sends, %d receives, %d reductions\n", sends, receives, reductions);
  return PMPI_Finalize();
}
