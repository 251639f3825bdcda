// Preloaded ahead of gpurun's own library, the two together stand in for a CUDA-aware MPI with one broken call.
// FAULT is crash, hang or wrong. In a rank that gpurun started, there is none.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0 && getenv("GPURUN_RANK") == NULL;
}

int MPIX_Query_cuda_support(void) { return 1; }

// Either ABI's handles fit in a register.
int MPI_Iallreduce(void* from, void* to, int count, void* type, void* operation, void* group, void* request) {
  if (has_fault("crash")) raise(SIGSEGV);
  while (has_fault("hang")) pause();
  __typeof__(MPI_Iallreduce)* next = (__typeof__(MPI_Iallreduce)*)dlsym(RTLD_NEXT, "MPI_Iallreduce");
  return next(from, to, has_fault("wrong") ? count - 1 : count, type, operation, group, request);
}
