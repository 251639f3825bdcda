#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "core/region.hpp"
#include "pmpi/elements.hpp"
#include "pmpi/flatten.hpp"

namespace gpurun::pmpi {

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
  static void forget_all();

  [[nodiscard]] const core::Layout& layout() const { return flat_.layout; }
  /// A type of the same size whose bytes lie in packed order, for the staged copy.
  [[nodiscard]] MPI_Datatype packed_twin() const;
  /// False if the twin has the right size only: it serves messages, but no conversion or arithmetic.
  [[nodiscard]] bool twin_keeps_signature() const {
    return own_twin_ || (flat_.basic != MPI_DATATYPE_NULL && !flat_.basic_has_holes);
  }
  /// The one predefined type that it is made of, or MPI_DATATYPE_NULL.
  [[nodiscard]] MPI_Datatype element() const { return flat_.basic; }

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
  core::Region region;
};

Located locate(const Elements& elements, MPI_Comm comm);

std::optional<Located> locate_if_on_device(const Elements& elements, MPI_Comm comm);

/// Nothing for host memory.
inline std::optional<Located> on_device(const Elements& elements, MPI_Comm comm) {
  return surely_on_host(elements) ? std::nullopt : locate_if_on_device(elements, comm);
}

}  // namespace gpurun::pmpi
