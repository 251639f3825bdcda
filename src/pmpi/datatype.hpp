#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "pmpi/errors.hpp"
#include "pmpi/flatten.hpp"
#include "staging/region.hpp"

namespace gpurun::pmpi {

/// A buffer argument.
struct Elements {
  const void* buffer;
  MPI_Count count;
  MPI_Datatype type;
};

/// What gpurun knows of a datatype. It may outlive the program's handle.
class Datatype {
 public:
  explicit Datatype(MPI_Datatype type);
  ~Datatype();
  Datatype(const Datatype&) = delete;
  Datatype& operator=(const Datatype&) = delete;

  /// With a `comm`, a type that the MPI would reject there fails as it would.
  static std::shared_ptr<const Datatype> of(MPI_Datatype type, MPI_Comm comm);
  static void forget(MPI_Datatype type);

  [[nodiscard]] const staging::Layout& layout() const { return flat_.layout; }
  /// A type of the same size whose bytes lie in packed order, for the staged copy.
  [[nodiscard]] MPI_Datatype packed_twin() const;
  /// False if the twin has the right size only: it serves messages, but no conversion or arithmetic.
  [[nodiscard]] bool twin_keeps_signature() const { return own_twin_ || flat_.basic != MPI_DATATYPE_NULL; }

 private:
  MPI_Datatype handle_;
  Flattened flat_;
  bool own_twin_;
  mutable std::atomic<bool> accepted_ = false;
  mutable std::once_flag twin_made_;
  mutable MPI_Datatype twin_;
};

/// Elements with their datatype looked into.
struct Located {
  std::shared_ptr<const Datatype> type;
  staging::Region region;
};

/// A quick test that is false for nearly all host memory, and for arguments that the MPI will reject.
bool may_be_on_device(const Elements& elements);
Located locate(const Elements& elements, MPI_Comm comm);
/// Nothing for host memory.
std::optional<Located> on_device(const Elements& elements, MPI_Comm comm);

/// Negative for arguments that the MPI will reject.
inline int64_t bytes_of(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count == 0) return 0;
  if (count < 0 || type == MPI_DATATYPE_NULL || type == MPI_Datatype{}) return -1;
  check(real.Type_size_x(type, &size));
  return count * size;
}

}  // namespace gpurun::pmpi
