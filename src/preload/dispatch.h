#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "pmpi/backend.h"

#define GPURUN_EXPORT __attribute__((visibility("default")))

/// A call is entered by its MPI_ name, or by the PMPI_ name that profilers and Fortran bindings use.
enum gpurun_entrance { GPURUN_PUBLIC, GPURUN_PROFILING };

struct gpurun_route {
  gpurun_function targets[2];
};

// Generated with the stubs, and in their order.
extern const int gpurun_call_count;
extern const char* const gpurun_call_names[];
extern struct gpurun_route gpurun_routes[];

/// Finds the MPI, loads its back end and fills in the routes. It ends the process if the MPI lacks this call.
gpurun_function gpurun_find_target(int call, enum gpurun_entrance entrance);

static inline gpurun_function gpurun_target(int call, enum gpurun_entrance entrance) {
  const gpurun_function known = __atomic_load_n(&gpurun_routes[call].targets[entrance], __ATOMIC_ACQUIRE);
  return __builtin_expect(!known, 0) ? gpurun_find_target(call, entrance) : known;
}

#ifdef __cplusplus
}
#endif
