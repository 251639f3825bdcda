// Asks through a weak reference, as mpi4py does, and through dlsym, whether its MPI has a large-count call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

// Under a name of its own, so that it does not clash with the header's.
extern int large_send(void) __asm__("MPI_Send_c") __attribute__((weak));

static void look_up(const char* name) {
  const int is_found = dlsym(RTLD_DEFAULT, name) != NULL;
  printf("%s is %s\n", name, is_found ? "there" : dlerror() ? "missing" : "missing without a reason");
}

int main(int argc, char** argv) {
  look_up("MPI_Send_c");
  MPI_Init(&argc, &argv);
  int (*volatile found)(void) = large_send;
  printf("MPI_Send_c is %s\n", found ? "there" : "missing");
  look_up("PMPI_Send_c");
  look_up("MPI_Send");
  return MPI_Finalize();
}
