#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "device/driver.hpp"

namespace gpurun::device {

/// An address in the unified space that holds both host and device memory.
using Address = std::uintptr_t;
using Uuid = std::array<char, 16>;

/// Where rows of memory start, and how far apart they are.
struct Rows {
  Address start;
  int64_t stride;
};

/// What gpurun keeps for one of the program's contexts, with a stream of its own. It lives until the process ends.
class Context {
 public:
  explicit Context(void* handle);

  /// The context of the device or managed memory at `address`; null for host memory, pinned or not.
  static Context* owning(Address address);
  /// The calling thread's context, if it has one.
  static Context* current();

  /// Makes the context current, and puts the program's own back afterwards. Calls within it do not disturb a graph that
  /// another thread is capturing.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    bool pushed_;
    int capture_mode_;
  };

  /// Under `buffers.wait_default_stream`, work on it follows the default stream's, because cudaMemcpy and cudaMemset
  /// may return before they are done.
  [[nodiscard]] void* stream() const { return stream_; }
  [[nodiscard]] int gpu() const { return gpu_; }
  [[nodiscard]] std::string pci_id() const;
  [[nodiscard]] const Uuid& uuid() const { return uuid_; }
  [[nodiscard]] bool under_mps() const { return under_mps_; }

  void wait() const;
  /// Throws DriverError if work on the stream has failed.
  void check_stream() const;
  /// False if work on the stream would have to wait for the default stream, or might.
  [[nodiscard]] bool default_stream_is_idle() const;
  /// Whether that last found one of gpurun's own kernels on the stream.
  [[nodiscard]] bool was_running_kernel() const { return has_new_kernel_ && !has_captured_; }
  /// Call it after each launch on the stream.
  void note_kernel() const { has_new_kernel_.store(true, std::memory_order_relaxed); }

  /// These four need a Scope. Copies are queued; only one from or to pageable memory is waited for.
  void copy(Address to, Address from, size_t bytes) const;
  /// False if the driver turns them down.
  [[nodiscard]] bool copy_rows(Rows to, Rows from, int64_t length, int64_t rows) const;
  /// Where kernels reach host memory, if it is pinned.
  [[nodiscard]] static std::optional<Address> reach_pinned(Address memory);
  /// It is never freed, since that would wait for all the program's kernels. Nothing while the GPU is full.
  [[nodiscard]] static std::optional<Address> allocate(size_t bytes);

  /// Device memory for work queued on the stream while `scratch_mutex` is held. Needs a Scope.
  Address scratch(size_t bytes);
  std::mutex scratch_mutex;

 private:
  enum class LastKernel { running, ended };

  LastKernel ask_about_last_kernel() const;

  void* handle_;
  int gpu_ = 0;
  void* stream_ = nullptr;
  mutable std::atomic<bool> has_captured_ = false;
  mutable std::atomic<bool> has_new_kernel_ = false;
  Uuid uuid_{};
  bool under_mps_ = false;
  Address scratch_ = 0;
  size_t scratch_bytes_ = 0;
};

/// Managed memory is device memory that the CPU may touch too.
bool is_managed(Address address);

struct GpuInUse {
  int ordinal;
  std::string pci_id;
};

/// The GPUs on which the program has a context.
std::vector<GpuInUse> gpus_in_use();

}  // namespace gpurun::device
