// An MPI job that ends as it is told to. Each rank prints "rank R of N".
//
//   job                    ends well
//   job early RANK CODE    that rank exits before MPI_Init
//   job exit RANK CODE     that rank exits while the others wait for it
//   job late RANK CODE     that rank exits after MPI_Finalize
//   job crash RANK         that rank gets SIGSEGV while the others wait for it
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_asked(int argc, char** argv, const char* mode) {
  const char* rank = getenv("GPURUN_RANK");
  return argc > 2 && rank != NULL && strcmp(argv[1], mode) == 0 && strcmp(argv[2], rank) == 0;
}

int main(int argc, char** argv) {
  const int code = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
  if (is_asked(argc, argv, "early")) return code;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (is_asked(argc, argv, "exit")) return code;
  if (is_asked(argc, argv, "crash")) raise(SIGSEGV);
  MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d\n", rank, ranks);
  fflush(stdout);
  MPI_Finalize();
  return is_asked(argc, argv, "late") ? code : 0;
}
