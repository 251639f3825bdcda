#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gpurun {

/// What the command line says, for any subcommand.
struct Options {
  std::optional<int> ranks;
  std::optional<int> ranks_per_node;
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::optional<std::string> cpus;
  std::optional<std::string> gpus;
  std::optional<std::string> topology;
  std::optional<std::string> config;
  std::optional<std::string> profile;
  /// The settings that flags gave, in order, as key and unparsed value: {"retry.count", "3"}.
  std::vector<std::pair<std::string, std::string>> settings;
  /// Each `-x NAME[=VALUE]`, as typed.
  std::vector<std::string> exports;

  bool dry_run = false;
  /// Empty for a bare `--report`, which prints a table.
  std::optional<std::string> report;
  bool json = false;
  std::optional<std::string> svg;

  /// The program and its arguments.
  std::vector<std::string> command;
};

}  // namespace gpurun
