#pragma once

#include <array>
#include <chrono>
#include <string_view>

/// What the doctor and its probe agree on. The probe answers in lines of `mark`, a key, `=` and a value.
namespace gpurun::doctor::protocol {

inline constexpr std::string_view mark = "gpurun-probe: ";

/// A probe ends itself at these limits, so that none outlives a doctor that was interrupted.
inline constexpr std::chrono::seconds start_limit{20};
inline constexpr std::chrono::seconds call_limit{10};

/// The families of MPI calls that are tried on device memory, each named after its first call.
inline constexpr std::array families{"MPI_Send",         "MPI_Isend",  "MPI_Bcast",
                                     "MPI_Allreduce",    "MPI_Ibcast", "MPI_Iallreduce",
                                     "MPI_Reduce_local", "MPI_Put",    "MPI_File_write_at"};

}  // namespace gpurun::doctor::protocol
