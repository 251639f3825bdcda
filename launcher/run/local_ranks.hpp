#pragma once

#include <string>
#include <vector>

#include "probe/job/processes.hpp"

namespace gpurun {

/// The ranks of one launch that have started on this node in this PID namespace, at the moment of asking.
class LocalRanks {
 public:
  explicit LocalRanks(const std::string& launch_id);

  [[nodiscard]] int count() const { return static_cast<int>(ranks_.size()); }
  /// Signals each rank with the processes that it started, once.
  void signal(int number) const;
  /// Also kills what the ranks that have ended left running.
  void kill_with_children() const;

 private:
  std::vector<probe::Process> ranks_;
};

}  // namespace gpurun
