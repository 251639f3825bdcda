#pragma once

#include <memory>
#include <vector>

#include "core/region.hpp"
#include "device/box_list.hpp"
#include "device/copy_list.hpp"

namespace gpurun::core {

/// One stretch of memory that holds a message in packed order.
struct Packed {
  Address address;
  /// Null for host memory.
  Context* context = nullptr;
  /// It is on another GPU. A copy engine is then as quick as a kernel, and leaves the program its multiprocessors.
  bool is_far = false;

  static Packed host(const void* memory) { return {reinterpret_cast<Address>(memory)}; }
};

/// Copies between regions and packed memory. They are queued, and end with the events that `submit` gives.
class Copies {
 public:
  Copies() = default;
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  /// After a failure, copies that were queued before it must still end before their memory is freed.
  ~Copies();

  /// Both move `bytes` in packed order, from the region's byte `first` on. One kernel does many within a GPU, if it is
  /// loaded, so none may depend on another.
  void pack(const Region& from, Packed to, int64_t bytes, int64_t first = 0) { move(from, to, first, bytes, false); }
  void unpack(const Region& to, Packed from, int64_t bytes, int64_t first = 0) { move(to, from, first, bytes, true); }
  /// Reduces `bytes` of the job's inputs.
  void reduce(const device::Kernels& kernels, const device::ReduceJob& job, int64_t bytes);
  /// One event for each context that has had copies.
  std::vector<device::Event> submit(device::Watchers watchers = device::Watchers::this_process);
  void wait();
  /// Whether some of them will wait for a turn on their GPU.
  [[nodiscard]] bool need_a_turn() const;

 private:
  struct Reducing {
    Reducing(const device::Kernels& by, const device::ReduceJob& what) : kernels(by), job(what) {}

    const device::Kernels& kernels;
    device::ReduceJob job;
  };

  void move(const Region& region, Packed packed, int64_t first, int64_t bytes, bool unpack);
  bool add_to_list(Address to, Address from, int64_t bytes, const Context& context);
  template <class List>
  bool open(std::unique_ptr<List>& list, const Context& context);
  void note_busy(const Context& context);

  std::vector<const Context*> busy_;
  std::unique_ptr<device::CopyList> list_;
  std::unique_ptr<device::BoxList> boxes_;
  /// The last reduction, whose kernel can give the event.
  std::unique_ptr<Reducing> reducing_;
};

/// Whether the region's ranks take turns on its GPU, and a copy to or from host memory needs none.
bool host_memory_saves_turns(const Region& region);

/// The same as `Copies::reduce`, in host memory and at once.
void reduce_on_host(device::ReduceJob job, int64_t bytes);

}  // namespace gpurun::core
