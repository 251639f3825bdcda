#pragma once

#include <string>
#include <vector>

#include "probe/job/processes.hpp"

namespace gpurun {

/// The ranks of one launch that have started on this node, at the moment of asking.
class LocalRanks {
 public:
  explicit LocalRanks(const std::string& launch_id);

  [[nodiscard]] int count() const { return count_; }
  /// How many of them a signal from here can reach.
  [[nodiscard]] int reachable() const { return static_cast<int>(ranks_.size()); }
  /// Signals each rank with the processes that it started, once.
  void signal(int number) const;
  /// Also kills what the ranks that have ended left running.
  void kill_with_children() const;

 private:
  std::vector<probe::Process> ranks_;
  int count_ = 0;
};

}  // namespace gpurun
