#include "pmpi/elements.hpp"

#include <algorithm>

#include "device/context.hpp"

namespace gpurun::pmpi {

QuickFacts quick_facts;

void QuickFacts::learn() {
  const std::array handles{MPI_DOUBLE,   MPI_INT,     MPI_FLOAT,   MPI_BYTE,    MPI_DOUBLE_PRECISION, MPI_INTEGER,
                           MPI_REAL,     MPI_REAL8,   MPI_CHAR,    MPI_LONG,    MPI_UNSIGNED_LONG,    MPI_LONG_LONG,
                           MPI_UNSIGNED, MPI_INT32_T, MPI_INT64_T, MPI_UINT64_T};
  // An MPI that was built without Fortran has no sizes for its types.
  std::ranges::transform(handles, basic_types.begin(), [](MPI_Datatype handle) {
    return BasicType{handle, static_cast<int>(std::max<int64_t>(ask_mpi_for_bytes(1, handle), 0))};
  });
  host_ranges = device::HostRanges::of_this_process();
}

int64_t ask_mpi_for_bytes(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count == 0) return 0;
  if (count < 0 || type == MPI_DATATYPE_NULL || type == MPI_Datatype{}) return -1;
  check(real.Type_size_x(type, &size));
  return count * size;
}

bool ask_driver_about(const Elements& elements) {
  if (device::loaded_driver() == nullptr) return false;
  const int64_t bytes = bytes_of(elements.count, elements.type);
  if (bytes <= 0) return false;
  if (quick_facts.size_of(elements.type) != 0)
    return device::Context::owning(reinterpret_cast<device::Address>(elements.buffer)) != nullptr;
  MPI_Count low = 0;
  MPI_Count span = 0;
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  check(real.Type_get_true_extent_x(elements.type, &low, &span));
  if (elements.count > 1) check(real.Type_get_extent_x(elements.type, &lower_bound, &extent));
  const int64_t reach = (elements.count - 1) * extent;
  const device::Address first = reinterpret_cast<device::Address>(elements.buffer) + low + std::min<int64_t>(reach, 0);
  span += std::abs(reach);
  if (device::Context::owning(first) != nullptr) return true;
  // Device memory lies megabytes away from any host array, so only a wide and sparse type can reach both.
  constexpr int64_t far = 1 << 20;
  return span - bytes > far && (span / 64 > bytes || device::Context::owning(first + span - 1) != nullptr);
}

}  // namespace gpurun::pmpi
