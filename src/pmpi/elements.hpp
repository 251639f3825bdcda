#pragma once

#include <array>

#include "device/driver.hpp"
#include "device/host_ranges.hpp"
#include "pmpi/errors.hpp"

/// What every call asks about its buffers, answered in a few nanoseconds for most host programs.
namespace gpurun::pmpi {

/// A buffer argument.
struct Elements {
  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;
};

/// Filled in once, by MPI_Init. Until then, all takes the long way.
struct QuickFacts {
  struct BasicType {
    MPI_Datatype handle;
    int size;
  };

  std::array<BasicType, 16> basic_types;
  device::HostRanges host_ranges;

  void learn();

  /// Zero unless it is one of the common predefined types.
  [[nodiscard]] int size_of(MPI_Datatype type) const {
    for (const BasicType& each : basic_types) {
      if (each.handle == type) return each.size;
    }
    return 0;
  }
};

extern QuickFacts quick_facts;

int64_t ask_mpi_for_bytes(MPI_Count count, MPI_Datatype type);
bool ask_driver_about(const Elements& elements);

/// Negative for arguments that the MPI will reject.
inline int64_t bytes_of(MPI_Count count, MPI_Datatype type) {
  const int size = quick_facts.size_of(type);
  return size != 0 ? count * size : ask_mpi_for_bytes(count, type);
}

inline bool surely_on_host(const Elements& elements) {
  return device::surely_no_driver() ||
         (quick_facts.host_ranges.contain(elements.buffer) && quick_facts.size_of(elements.type) != 0);
}

/// False for nearly all host memory, and for arguments that the MPI will reject.
inline bool may_be_on_device(const Elements& elements) {
  return !surely_on_host(elements) && ask_driver_about(elements);
}

}  // namespace gpurun::pmpi
