#pragma once

#include <mpi.h>

#include <cstdint>

#include "base/function_ref.hpp"
#include "pmpi/served_calls.hpp"

/// The program's MPI. A back end is built with one ABI's header, and links no MPI.
namespace gpurun::pmpi {

void* find_in_mpi(const char* name);

inline bool is_intel_mpi() {
  static const bool found = find_in_mpi("I_MPI_Check_image_status") != nullptr;
  return found;
}

#ifdef OPEN_MPI
// Open MPI's constants are the addresses of objects in its library, which may be out of the linker's sight.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global)                                                \
  ([] {                                                                                     \
    static const auto predefined = static_cast<type>(::gpurun::pmpi::find_in_mpi(#global)); \
    return predefined;                                                                      \
  }())

inline int64_t bytes_in(const MPI_Status& status) { return static_cast<int64_t>(status._ucount); }
inline bool was_cancelled(const MPI_Status& status) { return status._cancelled != 0; }
inline void set_bytes(MPI_Status& status, int64_t bytes) { status._ucount = bytes; }
#elif !defined(MPI_ABI_VERSION)
inline int64_t bytes_in(const MPI_Status& status) {
  return int64_t{static_cast<uint32_t>(status.count_hi_and_cancelled) >> 1} << 32 |
         static_cast<uint32_t>(status.count_lo);
}
inline bool was_cancelled(const MPI_Status& status) { return (status.count_hi_and_cancelled & 1) != 0; }
inline void set_bytes(MPI_Status& status, int64_t bytes) {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1);
}
#endif

#define GPURUN_HELPER_CALLS(X)  \
  X(Abort)                      \
  X(Cart_shift)                 \
  X(Cartdim_get)                \
  X(Comm_call_errhandler)       \
  X(Comm_create_keyval)         \
  X(Comm_get_attr)              \
  X(Comm_get_parent)            \
  X(Comm_group)                 \
  X(Comm_rank)                  \
  X(Comm_remote_size)           \
  X(Comm_set_attr)              \
  X(Comm_size)                  \
  X(Comm_test_inter)            \
  X(Dist_graph_neighbors)       \
  X(Dist_graph_neighbors_count) \
  X(Error_class)                \
  X(File_call_errhandler)       \
  X(Get_elements_x)             \
  X(Graph_neighbors)            \
  X(Graph_neighbors_count)      \
  X(Grequest_complete)          \
  X(Grequest_start)             \
  X(Group_free)                 \
  X(Group_rank)                 \
  X(Group_size)                 \
  X(Group_translate_ranks)      \
  X(Info_get)                   \
  X(Pack_external_size)         \
  X(Query_thread)               \
  X(Status_set_elements_x)      \
  X(Test_cancelled)             \
  X(Topo_test)                  \
  X(Type_commit)                \
  X(Type_contiguous)            \
  X(Type_create_struct)         \
  X(Type_get_contents)          \
  X(Type_get_envelope)          \
  X(Type_get_extent_x)          \
  X(Type_get_true_extent_x)     \
  X(Type_size_x)                \
  X(Win_call_errhandler)

/// The MPI's own functions. Those that it lacks are null, and the program cannot have called them.
struct Real {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define GPURUN_SERVED_MEMBER(name, symbol, parameters) int(*name) parameters;
#define GPURUN_HELPER_MEMBER(name) decltype(&PMPI_##name) name;
  // NOLINTEND(bugprone-macro-parentheses)
  GPURUN_SERVED_CALLS(GPURUN_SERVED_MEMBER)
  GPURUN_HELPER_CALLS(GPURUN_HELPER_MEMBER)
  int (*Group_from_session_pset)(MPI_Info, const char*, MPI_Group*);
  int (*Type_get_envelope_c)(MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*);
  int (*Type_get_contents_c)(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, MPI_Count*,
                             MPI_Datatype*);
};

extern Real real;

#ifdef MPI_ABI_VERSION
// The standard leaves the inside of a status to each MPI.
inline int64_t bytes_in(const MPI_Status& status) {
  MPI_Count bytes = 0;
  real.Get_elements_x(&status, MPI_BYTE, &bytes);
  return bytes;
}
inline bool was_cancelled(const MPI_Status& status) {
  int cancelled = 0;
  real.Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}
inline void set_bytes(MPI_Status& status, int64_t bytes) { real.Status_set_elements_x(&status, MPI_BYTE, bytes); }
#endif

/// The MPI's own call, with its arguments as they are by the time it is made.
using Proceed = FunctionRef<int()>;

inline bool fits_int(MPI_Count count) { return count == static_cast<int>(count); }

}  // namespace gpurun::pmpi
