#include "pmpi/datatype.hpp"

#include <array>
#include <unordered_map>

#include "base/registry.hpp"
#include "core/gpu_use.hpp"
#include "pmpi/session.hpp"

namespace gpurun::pmpi {
namespace {

std::mutex cache_mutex;
auto& cache = *new std::unordered_map<MPI_Datatype, std::shared_ptr<const Datatype>>;

MPI_Datatype contiguous(int64_t count, MPI_Datatype basic, int64_t basic_size) {
  constexpr int64_t chunk = 1 << 30;
  MPI_Datatype made = MPI_DATATYPE_NULL;
  check(real.Type_contiguous(static_cast<int>(std::min(count, chunk)), basic, &made));
  if (count > chunk) {
    const std::array lengths{static_cast<int>(count / chunk), static_cast<int>(count % chunk)};
    const std::array<MPI_Aint, 2> offsets{0, count / chunk * chunk * basic_size};
    std::array types{made, basic};
    check(real.Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &made));
    real.Type_free(types.data());
  }
  check(real.Type_commit(&made));
  return made;
}

}  // namespace

Datatype::Datatype(MPI_Datatype type)
    : handle_(type),
      flat_(flatten(type)),
      own_twin_(layout().size() == 0 || (layout().dense(2) && layout().low(1) == 0)),
      twin_(MPI_DATATYPE_NULL) {}

Datatype::~Datatype() {
  if (twin_ != MPI_DATATYPE_NULL && !session.finalised) real.Type_free(&twin_);
}

std::shared_ptr<const Datatype> Datatype::of(MPI_Datatype type, MPI_Comm comm) {
  // These are never freed, so they need neither the lock nor a count of their holders.
  static constinit Registry<MPI_Datatype, Datatype> basic_types;
  if (quick_facts.size_of(type) != 0) return {std::shared_ptr<void>(), &basic_types.of(type, type)};
  std::unique_lock lock(cache_mutex);
  const auto found = cache.find(type);
  auto known = found != cache.end() ? found->second : nullptr;
  lock.unlock();
  if (!known) {
    known = std::make_shared<const Datatype>(type);
    lock.lock();
    cache.emplace(type, known);
    lock.unlock();
  }
  // The MPI will see only the twin, so it checks the program's type in a send to nobody.
  if (!known->accepted_ && comm != MPI_COMM_NULL) {
    MPI_Request request = MPI_REQUEST_NULL;
    const int code = real.Isend(&type, 1, type, MPI_PROC_NULL, 0, comm, &request);
    // Since MPICH 4.1, a call that has failed gives success once the program's handler has returned.
    if (code != MPI_SUCCESS || request == MPI_REQUEST_NULL) throw Raised{code};
    real.Wait(&request, MPI_STATUS_IGNORE);
    known->accepted_ = true;
  }
  return known;
}

void Datatype::forget(MPI_Datatype type) {
  std::remove_reference_t<decltype(cache)>::node_type gone;
  const std::scoped_lock lock(cache_mutex);
  gone = cache.extract(type);
}

void Datatype::forget_all() {
  std::remove_reference_t<decltype(cache)> gone;
  const std::scoped_lock lock(cache_mutex);
  gone.swap(cache);
}

MPI_Datatype Datatype::packed_twin() const {
  if (own_twin_) return handle_;
  std::call_once(twin_made_, [this] {
    MPI_Datatype basic = twin_keeps_signature() ? flat_.basic : MPI_BYTE;
    const int64_t basic_size = bytes_of(1, basic);
    twin_ = contiguous(layout().size() / basic_size, basic, basic_size);
  });
  return twin_;
}

Located locate(const Elements& elements, MPI_Comm comm) {
  Located found{Datatype::of(elements.type, comm)};
  found.region = core::locate(reinterpret_cast<device::Address>(elements.buffer), elements.count, found.type->layout());
  if (found.region.context != nullptr) core::note_gpu_use(*found.region.context);
  return found;
}

std::optional<Located> locate_if_on_device(const Elements& elements, MPI_Comm comm) {
  // For a predefined type, the driver's one answer is all that there is to find out.
  if (quick_facts.size_of(elements.type) == 0 && !ask_driver_about(elements)) return std::nullopt;
  Located found = locate(elements, comm);
  return found.region.context != nullptr ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace gpurun::pmpi
