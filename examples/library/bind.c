// Binds each rank from inside the program, so that plain mpirun or srun will do, and shows the result.
//
//   mpicc bind.c $(pkg-config --cflags --libs gpurun) -o bind
#include <gpurun/gpurun.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const gpurun_placement* place = NULL;
  if (gpurun_bind(&place) != GPURUN_OK) {
    fprintf(stderr, "%s\n", gpurun_last_error());
    return 1;
  }

  MPI_Init(&argc, &argv);
  const gpurun_mpi_info* mpi = NULL;
  if (gpurun_get_mpi_info(&mpi) != GPURUN_OK) {
    fprintf(stderr, "%s\n", gpurun_last_error());
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
  printf("rank %d: CPUs %s, GPU %s, buffers %s, %s\n", place->rank, place->cpus, *place->gpu ? place->gpu : "none",
         mpi->buffer_mode == GPURUN_BUFFERS_DIRECT ? "direct" : "staged",
         mpi->intercepted ? "intercepted" : "not intercepted");
  return MPI_Finalize();
}
