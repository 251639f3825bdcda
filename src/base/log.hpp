#pragma once

#include <string_view>

#include "base/error.hpp"

/// Lines on stderr, prefixed `gpurun:`. Each message is one write, so ranks do not interleave.
namespace gpurun::log {

enum class Level { quiet, normal, verbose };

/// Until it is set, the level is the one in GPURUN_LOG_LEVEL.
Level level();
void set_level(Level level);

/// Waits a moment for the launcher to take the line.
void error(std::string_view message);
void error(const Error& failure);
void warning(std::string_view message);
/// Explains a decision, under `--verbose`.
void explain(std::string_view message);

/// True for the first caller with this `topic` (a plain word) among the job's ranks on this node.
/// Without a job folder to agree through, local rank 0 speaks for all.
bool first_on_node(std::string_view topic);

void warning_once(std::string_view topic, std::string_view message);
void explain_once(std::string_view topic, std::string_view message);

}  // namespace gpurun::log
