#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <vector>

#include "device/ipc.hpp"

namespace gpurun::shm {

class Node;

/// The allocations that ranks keep open, because opening is slow and closing waits for all kernels. An open allocation
/// outlasts its owner's free, so each owner admits only `buffers.ipc_cache` of its own. One is closed only once its
/// owner has freed it, and then together with many others. Any thread may call.
class IpcCache {
 public:
  /// gpurun's own memory is bounded by other settings.
  enum class Owner { program, gpurun };

  explicit IpcCache(Node& node) : node_(node) {}

  /// Lets others keep one of this rank's allocations open, if there is room, and notes that in `place`.
  bool admit(device::Export& place, Owner owner = Owner::program);
  /// The same, for `bytes` that could take a bounce buffer instead. In a program that frees its buffers, an allocation
  /// is admitted once bouncing has cost as much as the `openings` that would take its place.
  bool admit_if_it_pays(device::Export& place, int64_t bytes, const device::Context& context, int openings = 1);

  /// A framework's pool may then be admitted beyond the limit. Call it once a failed allocation would take that back.
  void allow_a_pool() { allows_a_pool_.store(true, std::memory_order_relaxed); }

  /// Gives the place itself. Throws DriverError.
  device::Mapping open(int member, const device::Export& place, const device::Context& context);
  [[nodiscard]] bool is_open(int member, const device::Export& place);
  /// Lets others close what this rank has freed, and closes what they have. Gives how many it has closed.
  size_t give_back_freed();
  void close_all();

 private:
  struct Admitted {
    device::Export place;
    size_t counted_bytes;
  };
  using AdmittedByStart = std::map<device::Address, Admitted>;

  /// What an allocation has cost so far by not being open.
  struct Bounced {
    std::chrono::nanoseconds cost{};
    std::optional<std::chrono::steady_clock::time_point> last_use;
  };

  struct Opened {
    const device::Context* context;
    int kept_at;
    size_t bytes;
    device::Mapping start;
  };

  void collect_retired();
  void close_retired();
  device::Mapping open_anew(const device::Export& place, const device::Context& context);
  void retire_freed(const device::Export& newcomer);
  AdmittedByStart::iterator retire(AdmittedByStart::iterator freed);

  Node& node_;
  std::mutex mutex_;
  AdmittedByStart admitted_;
  size_t admitted_bytes_ = 0;
  std::atomic<bool> allows_a_pool_ = false;
  /// Where the one beyond the limit starts.
  device::Address pool_ = 0;
  std::optional<unsigned long long> youngest_freed_;
  /// By allocation.
  std::map<uint64_t, Bounced> bounced_;
  /// Where the search for freed allocations goes on.
  device::Address last_asked_ = 0;
  /// By member and allocation.
  std::map<std::pair<int, uint64_t>, Opened> opened_;
  uint64_t retirements_seen_ = 0;
  /// Those that their owners have freed.
  std::vector<device::Mapping> retired_;
  size_t retired_bytes_ = 0;
};

}  // namespace gpurun::shm
