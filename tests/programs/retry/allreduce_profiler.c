// A profiler for any MPI's ABI: prints a line for each MPI_Allreduce.
#include <stdio.h>

int PMPI_Allreduce(void*, void*, void*, void*, void*, void*);

int MPI_Allreduce(void* from, void* to, void* count, void* type, void* operation, void* communicator) {
  dprintf(2, "profiled\n");
  return PMPI_Allreduce(from, to, count, type, operation, communicator);
}
