/* libgpurun: binding, device buffers and retry for MPI programs. It links neither MPI, CUDA nor UCX.
 *
 * Any thread may call any function. None exits or writes to stdout. Structures that the library hands out are its
 * own, stay valid until the process ends, and may grow at their end. */
#ifndef GPURUN_GPURUN_H
#define GPURUN_GPURUN_H

#include <stddef.h>

#define GPURUN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gpurun_status {
  GPURUN_OK = 0,
  GPURUN_ERROR_ARGUMENT = 1,
  /* Too early: the rank is not bound, or MPI is not initialised. */
  GPURUN_ERROR_STATE = 2,
  /* A setting is bad, or cannot be met on this machine. */
  GPURUN_ERROR_SETUP = 3,
  /* The CUDA driver or the system refused. */
  GPURUN_ERROR_SYSTEM = 4,
  /* The operation that was retried failed for good. */
  GPURUN_ERROR_FAILED = 5,
  /* The retries were used up. */
  GPURUN_ERROR_GAVE_UP = 6,
  /* SIGTERM, SIGINT, SIGHUP or SIGQUIT ended the wait. */
  GPURUN_ERROR_STOPPED = 7
} gpurun_status;

/* The cause and remedy of this thread's last failure. Valid until its next one. */
GPURUN_API const char* gpurun_last_error(void);

GPURUN_API const char* gpurun_version(void);

/* Placement */

typedef struct gpurun_placement {
  int rank;
  int local_rank;
  int local_size;
  /* The ordinal for cudaSetDevice or its like; -1 without a GPU. */
  int device;
  /* The number of cores, for omp_set_num_threads. */
  int cores;
  /* Lists such as "0-5,48-53". */
  const char* cpus;
  const char* numa;
  /* The GPU's PCI id and the nearest fast network card; empty where there is none, or it is unknown. */
  const char* gpu;
  const char* nic;
} gpurun_placement;

/* Binds this rank to its GPU, cores and memory, before MPI_Init or after it. A rank that is bound already, by this
 * call or by the gpurun command, stays as it is. `placement` may be NULL.
 * The first call sets environment variables, so no other thread should be using those. */
GPURUN_API gpurun_status gpurun_bind(const gpurun_placement** placement);

/* The placement of a rank that is bound already. */
GPURUN_API gpurun_status gpurun_get_placement(const gpurun_placement** placement);

/* The MPI */

typedef enum gpurun_buffer_mode { GPURUN_BUFFERS_STAGED = 1, GPURUN_BUFFERS_DIRECT = 2 } gpurun_buffer_mode;

typedef struct gpurun_mpi_info {
  /* The MPI says that it was built with CUDA support; and that the support is turned on as well. */
  int cuda_built;
  int cuda_aware;
  /* MPI calls pass through gpurun-intercept, so they take device pointers in either mode. */
  int intercepted;
  gpurun_buffer_mode buffer_mode;
} gpurun_mpi_info;

/* After MPI_Init. */
GPURUN_API gpurun_status gpurun_get_mpi_info(const gpurun_mpi_info** info);

/* Buffer guards */

typedef enum gpurun_access {
  /* MPI only reads the buffer. */
  GPURUN_READ = 1,
  /* MPI writes every byte of it, so nothing needs to be copied in first. */
  GPURUN_OVERWRITE = 2,
  /* MPI may read it, or write a part of it: a receive whose message may be short, or MPI_IN_PLACE. */
  GPURUN_READ_WRITE = 3
} gpurun_access;

typedef struct gpurun_guard gpurun_guard;

/* Sets `*pointer` to what MPI is to be given for `buffer`: the buffer itself, or a copy in host memory.
 * A device buffer needs MPI to be initialised. */
GPURUN_API gpurun_status gpurun_guard_open(void* buffer, size_t bytes, gpurun_access access, gpurun_guard** guard,
                                           void** pointer);

/* Once MPI is done with the pointer: copies back what it may have written. Frees the guard, also when that fails. */
GPURUN_API gpurun_status gpurun_guard_close(gpurun_guard* guard);

/* Frees the guard without copying back. Both functions accept NULL. */
GPURUN_API void gpurun_guard_discard(gpurun_guard* guard);

/* Retry */

typedef struct gpurun_retry_policy {
  /* Retries after the first try; negative for no limit. */
  int count;
  /* In seconds. */
  double delay;
  double max_delay;
  double factor;
  double jitter;
} gpurun_retry_policy;

/* Fills in the `retry.*` settings, which a NULL policy stands for below. */
GPURUN_API gpurun_status gpurun_get_retry_policy(gpurun_retry_policy* policy);

typedef enum gpurun_attempt { GPURUN_DONE = 0, GPURUN_TRY_AGAIN = 1, GPURUN_FAIL = 2 } gpurun_attempt;

/* Calls `operation(data)` until it returns something other than GPURUN_TRY_AGAIN. */
GPURUN_API gpurun_status gpurun_retry(const gpurun_retry_policy* policy, gpurun_attempt (*operation)(void* data),
                                      void* data);

struct ucp_worker;
struct ucp_ep_params;
struct ucp_ep;

/* Like ucp_ep_create, but progresses the worker until the peer has answered, and retries while nothing listens.
 * No other thread may progress the worker meanwhile. The error handler in `params` hears only of later failures. */
GPURUN_API gpurun_status gpurun_ucx_connect(const gpurun_retry_policy* policy, struct ucp_worker* worker,
                                            const struct ucp_ep_params* params, struct ucp_ep** endpoint);

#ifdef __cplusplus
}
#endif

#endif
