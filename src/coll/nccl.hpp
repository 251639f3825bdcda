#pragma once

#include "coll/call.hpp"
#include "device/event.hpp"

namespace gpurun::coll {

/// One of NCCL's communicators. It is never destroyed, since that would wait for all the program's kernels.
/// All of it throws std::runtime_error, with NCCL's or the loader's reason.
class Nccl {
 public:
  struct UniqueId {
    char bytes[128];
  };

  /// Finds the library: the program's own if it has loaded one, and else as `buffers.nccl` says.
  static void load();
  static UniqueId make_unique_id();
  /// The one context of the call's memory. Null if NCCL has no such call.
  static core::Context* context_for(const Call& call);

  /// Returns once all ranks have come.
  Nccl(const UniqueId& id, int rank, int size, core::Context& context);

  [[nodiscard]] core::Context& context() const { return context_; }
  void start(const Call& call);
  [[nodiscard]] bool has_ended() const;
  /// Ends a call that has failed on some rank, whose kernels would wait for ever. No call may follow.
  void abort();

 private:
  void queue(const Call& call);

  core::Context& context_;
  void* handle_ = nullptr;
  device::Event end_;
};

}  // namespace gpurun::coll
