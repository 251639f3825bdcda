#pragma once

#include <mutex>
#include <vector>

namespace gpurun::device {

struct Grid {
  static constexpr int threads_a_block = 256;

  unsigned width;
  unsigned height = 1;
  unsigned depth = 1;

  bool operator==(const Grid&) const = default;
};

/// One loaded kernel, for one stream. Where that is quicker, it is launched as a graph of one node, whose argument is
/// replaced each time. A graph's launches follow each other, so streams must not share one.
class Kernel {
 public:
  /// Both need a Context::Scope, and throw DriverError.
  Kernel(void* module, const char* name);
  void launch(Grid grid, void* job, void* stream) const;

 private:
  struct Graph {
    void* executable;
    Grid grid;
  };

  void make_graphs();

  void* function_ = nullptr;
  void* node_ = nullptr;
  mutable std::mutex mutex_;
  /// The one that was used last comes first.
  mutable std::vector<Graph> graphs_;
};

}  // namespace gpurun::device
