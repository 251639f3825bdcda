#pragma once

#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "report.hpp"
#include "run/input.hpp"

namespace gpurun {

struct Launch {
  const Backend& backend;
  const Job& job;
  std::string id;
  /// The launcher's whole command line.
  std::vector<std::string> words;
  Input& input;
  /// If set, the launcher's stderr goes through it.
  SummaryFilter* filter = nullptr;
  bool uses_mps = false;
};

/// Runs the launcher to its end, passes signals on to the ranks, and cleans up on this node.
/// Returns gpurun's exit status.
int supervise(const Launch& launch);

}  // namespace gpurun
