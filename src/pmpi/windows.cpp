#include "pmpi/windows.hpp"

#include <array>
#include <unordered_map>

#include "core/gpu_use.hpp"
#include "device/finish_flag.hpp"
#include "pmpi/runtime.hpp"
#include "pmpi/waiter.hpp"

namespace gpurun::pmpi {
namespace {

using device::Address;

auto& device_windows = *new std::unordered_map<MPI_Win, std::shared_ptr<DeviceWindow>>;
std::atomic<bool> has_device_windows;

void keep_window(MPI_Win win, std::shared_ptr<DeviceWindow> window) {
  const Exclusive exclusive;
  device_windows[win] = std::move(window);
  has_device_windows = true;
}

/// Null for host and managed memory, which the MPI reaches, and where it is CUDA-aware.
device::Context* context_to_serve(const void* base, MPI_Aint size) {
  const auto start = reinterpret_cast<Address>(base);
  if (!session.serves_trusted || size <= 0 || !core::out_of_cpu_reach(start)) return nullptr;
  device::Context* context = device::Context::owning(start);
  core::note_gpu_use(*context);
  return context;
}

device::Context* context_of_managed(const void* base, MPI_Aint size) {
  const auto start = reinterpret_cast<Address>(base);
  return session.serves_trusted && size > 0 && !core::out_of_cpu_reach(start) ? device::Context::owning(start)
                                                                              : nullptr;
}

/// What the ranks of a new window find out together. They send nothing unless all are known to have gpurun.
class Makers {
 public:
  explicit Makers(MPI_Comm comm) : comm_(comm) {
    const Exclusive exclusive;
    Communicator* named = runtime.communicators.find(comm);
    coll::Team* team = named != nullptr ? named->team() : nullptr;
    const bool is_near = team != nullptr && !named->node_members().empty();
    if (team != nullptr && (is_near ? team->claim(false) : team->pass())) members_ = named->node_members();
    all_have_gpurun_ = !members_.empty() || (named != nullptr && session.all_ranks);
  }

  [[nodiscard]] bool all_have_gpurun() const { return all_have_gpurun_; }
  [[nodiscard]] bool are_on_one_node() const { return !members_.empty(); }

  [[nodiscard]] bool any(bool holds) const {
    int answer = static_cast<int>(holds);
    const Nested nested;
    if (all_have_gpurun_) check(real.Allreduce(MPI_IN_PLACE, &answer, 1, MPI_INT, MPI_MAX, comm_));
    return answer != 0;
  }

  int make_on_node(std::unique_ptr<DeviceWindow> window, MPI_Info info, MPI_Win* made) const {
    int rank = 0;
    void* nothing = nullptr;
    shm::Heap::Offset shared = 0;
    shm::Heap& heap = session.node->heap();
    const Nested nested;
    check(real.Comm_rank(comm_, &rank));
    check(real.Win_allocate(0, 1, info, comm_, static_cast<void*>(&nothing), made));
    check(real.Comm_group(comm_, &window->group));
    if (rank == 0) shared = rma::SharedWindow::make(heap, static_cast<int>(members_.size()));
    check(real.Bcast(&shared, 1, MPI_UINT32_T, 0, comm_));
    const auto base = reinterpret_cast<Address>(window->base);
    window->on_node = std::make_unique<rma::Window>(*session.node, heap.get<rma::SharedWindow>(shared), members_, rank,
                                                    base, window->unit, window->flavour == MPI_WIN_FLAVOR_DYNAMIC);
    DeviceWindow& kept = *window;
    keep_window(*made, std::move(window));
    std::exception_ptr failure;
    try {
      if (kept.size > 0) kept.on_node->attach(base, kept.size);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    check(real.Barrier(comm_));
    if (failure) std::rethrow_exception(failure);
    return MPI_SUCCESS;
  }

 private:
  MPI_Comm comm_;
  std::vector<int> members_;
  bool all_have_gpurun_ = false;
};

}  // namespace

void DeviceWindow::merge(bool reads_private) {
  const std::scoped_lock lock(mutex);
  for (auto& [start, copy] : public_copies) copy.merge(reads_private);
  if (!reads_private) return;
  for (const auto& [start, context] : managed) device::FinishFlag::of(*context).record_default_stream(start).wait();
}

DeviceWindow* find_window(MPI_Win win) {
  if (!has_device_windows.load(std::memory_order_relaxed)) return nullptr;
  const Exclusive exclusive;
  const auto found = device_windows.find(win);
  return found != device_windows.end() ? found->second.get() : nullptr;
}

std::vector<std::shared_ptr<DeviceWindow>> passive_targets() {
  std::vector<std::shared_ptr<DeviceWindow>> found;
  if (!has_device_windows.load(std::memory_order_relaxed)) return found;
  const Exclusive exclusive;
  for (const auto& [win, window] : device_windows) {
    if (!window->on_node && !window->is_active_target) found.push_back(window);
  }
  return found;
}

int on_window(MPI_Win win, FunctionRef<void()> body) {
  try {
    body();
    return MPI_SUCCESS;
  } catch (const rma::Misuse& misuse) {
    // In the order of Misuse::Kind.
    const std::array<int, 4> classes{MPI_ERR_RMA_RANGE, MPI_ERR_RMA_SYNC, MPI_ERR_RANK, MPI_ERR_RMA_ATTACH};
    return Blame::win(win).raise(classes[static_cast<size_t>(misuse.kind)]);
  }
}

int create_window(void*& base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win* made,
                  Proceed proceed) {
  if (size < 0 || unit <= 0 || made == nullptr) return as_nested(proceed);
  const Makers makers(comm);
  device::Context* context = context_to_serve(base, size);
  device::Context* managed = context_of_managed(base, size);
  const bool is_served = makers.any(context != nullptr || (managed != nullptr && makers.are_on_one_node()));
  if (!is_served && managed == nullptr) return as_nested(proceed);
  auto window = std::make_unique<DeviceWindow>();
  window->base = base;
  window->size = size;
  window->unit = static_cast<int>(unit);
  window->flavour = MPI_WIN_FLAVOR_CREATE;
  if (is_served && makers.are_on_one_node()) return makers.make_on_node(std::move(window), info, made);

  if (is_served) window->model = MPI_WIN_SEPARATE;
  const auto start = reinterpret_cast<Address>(base);
  if (managed != nullptr) window->managed[start] = managed;
  window->merge(true);
  // A failure here ends the job, unless the communicator's handler returns.
  if (context != nullptr) base = window->public_copies.try_emplace(start, start, size, *context).first->second.data();
  check(as_nested(proceed));
  keep_window(*made, std::move(window));
  return MPI_SUCCESS;
}

int create_dynamic_window(MPI_Info info, MPI_Comm comm, MPI_Win* made, Proceed proceed) {
  if (made == nullptr) return as_nested(proceed);
  const Makers makers(comm);
  // A program that has not loaded the driver yet may still do so.
  const bool uses_gpus = makers.any(session.serves_trusted && device::loaded_driver() != nullptr);
  auto window = std::make_unique<DeviceWindow>();
  window->base = MPI_BOTTOM;
  if (uses_gpus && makers.are_on_one_node()) return makers.make_on_node(std::move(window), info, made);
  check(as_nested(proceed));
  if (!makers.all_have_gpurun()) return MPI_SUCCESS;
  if (uses_gpus) window->model = MPI_WIN_SEPARATE;
  window->attachments = std::make_unique<Attachments>(comm);
  keep_window(*made, std::move(window));
  return MPI_SUCCESS;
}

int attach_to_window(MPI_Win win, void*& base, MPI_Aint size, Proceed proceed) {
  DeviceWindow* window = find_window(win);
  const auto start = reinterpret_cast<Address>(base);
  if (window != nullptr && window->on_node) {
    if (window->flavour != MPI_WIN_FLAVOR_DYNAMIC || size < 0) return Blame::win(win).raise(MPI_ERR_RMA_ATTACH);
    return on_window(win, [&] { window->on_node->attach(start, size); });
  }
  device::Context* context = context_to_serve(base, size);
  if (device::Context* managed = context_of_managed(base, size)) {
    check(proceed());
    if (window == nullptr) keep_window(win, std::make_unique<DeviceWindow>());
    window = find_window(win);
    device::FinishFlag::of(*managed).record_default_stream(start).wait();
    const std::scoped_lock lock(window->mutex);
    window->managed[start] = managed;
    return MPI_SUCCESS;
  }
  if (context == nullptr) return proceed();
  if (window == nullptr || !window->attachments) {
    throw core::Refusal(
        "the window's other ranks must find the memory's copy on the host, and they are not known to have gpurun. "
        "Set buffers.all_ranks if they do.");
  }
  const std::scoped_lock lock(window->mutex);
  rma::PublicCopy copy(start, size, *context);
  base = copy.data();
  check(proceed());
  window->model = MPI_WIN_SEPARATE;
  window->public_copies.emplace(start, std::move(copy));
  window->attachments->announce(window->public_copies);
  return MPI_SUCCESS;
}

int detach_from_window(MPI_Win win, const void*& base, Proceed proceed) {
  DeviceWindow* window = find_window(win);
  const auto start = reinterpret_cast<Address>(base);
  if (window == nullptr) return proceed();
  if (window->on_node) return on_window(win, [&] { window->on_node->detach(start); });
  const std::scoped_lock lock(window->mutex);
  window->managed.erase(start);
  const auto copy = window->public_copies.find(start);
  if (copy == window->public_copies.end() || !window->attachments) return proceed();
  base = copy->second.data();
  check(proceed());
  copy->second.refresh_private();
  window->public_copies.erase(copy);
  window->attachments->announce(window->public_copies);
  return MPI_SUCCESS;
}

int free_window(const MPI_Win* freed, Proceed proceed) {
  DeviceWindow* window = freed != nullptr ? find_window(*freed) : nullptr;
  if (window == nullptr) return proceed();
  if (window->on_node) {
    window->on_node->flush();
    window->on_node->close();
    Waiter waiter;
    window->on_node->epochs.fence(false, [&] { waiter.idle(); });
  }
  MPI_Win former = *freed;
  // Afterwards another thread may be given the same handle.
  Exclusive exclusive;
  auto entry = device_windows.extract(former);
  exclusive.release();
  if (const int code = proceed(); code != MPI_SUCCESS) {
    keep_window(former, std::move(entry.mapped()));
    return code;
  }
  if (window->on_node) real.Group_free(&window->group);
  if (window->attachments) window->attachments->free();
  const std::scoped_lock lock(window->mutex);
  for (auto& [start, copy] : std::exchange(window->public_copies, {})) copy.refresh_private();
  return MPI_SUCCESS;
}

int window_attribute(MPI_Win win, int key, void* value, const int* found, Proceed proceed) {
  const int code = proceed();
  DeviceWindow* window = code == MPI_SUCCESS && *found != 0 ? find_window(win) : nullptr;
  if (window == nullptr) return code;
  void*& answer = *static_cast<void**>(value);
  if (key == MPI_WIN_BASE) answer = window->base;
  if (key == MPI_WIN_SIZE) answer = &window->size;
  if (key == MPI_WIN_DISP_UNIT) answer = &window->unit;
  if (key == MPI_WIN_CREATE_FLAVOR) answer = &window->flavour;
  if (key == MPI_WIN_MODEL && (window->on_node || window->model == MPI_WIN_SEPARATE)) answer = &window->model;
  return code;
}

}  // namespace gpurun::pmpi
