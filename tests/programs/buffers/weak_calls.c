// Asks through a weak reference, as mpi4py does, whether its MPI has a large-count call.
#include <mpi.h>
#include <stdio.h>

// Under a name of its own, so that it does not clash with the header's.
extern int large_send(void) __asm__("MPI_Send_c") __attribute__((weak));

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int (*volatile found)(void) = large_send;
  printf("MPI_Send_c is %s\n", found ? "there" : "missing");
  return MPI_Finalize();
}
