#include "core/select.hpp"

#include <algorithm>
#include <array>

namespace gpurun::core {
namespace {

using enum Protocol;
using Turns = Rule::Turns;

int64_t as_limit(uint64_t bytes) { return static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX)); }

std::string size_text(int64_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB"};
  size_t unit = 0;
  for (; bytes % 1024 == 0 && bytes > 0 && unit + 1 < units.size(); bytes /= 1024) ++unit;
  return std::to_string(bytes) + units[unit];
}

Rule avoiding_turns(Rule rule) {
  rule.turns = Turns::only;
  rule.reason = SlowReason::time_sliced;
  return rule;
}

}  // namespace

std::vector<Rule> message_rules(const Settings::Buffers& settings) {
  const int64_t tiny = as_limit(settings.staged_limit);
  const int64_t small = as_limit(settings.eager_limit);
  const int64_t beats_a_turn = as_limit(settings.shared_gpu_limit);
  return {
      // A blocking send would stand still for as long as it gives the receiver to come.
      {.protocol = zero_copy, .up_to = small, .turns = Turns::never, .is_nonblocking_only = true},
      // A copy out and a copy in take less time than two kernels.
      {.protocol = staged, .up_to = tiny, .is_exchange_only = true, .reason = SlowReason::small},
      {.protocol = bounce, .up_to = small, .turns = Turns::never, .is_nonblocking_only = true},
      // A halo's copies then follow each other, with no wait between them.
      {.protocol = eager, .up_to = tiny, .is_nonblocking_only = true, .reason = SlowReason::small},
      // The MPI copies these in less time than it takes to tell the receiver where they are.
      {.protocol = staged, .up_to = tiny, .reason = SlowReason::small},
      {.protocol = eager, .above = tiny, .up_to = small, .reason = SlowReason::small},
      // Two copies through host memory take less time than a turn on the GPU takes to come, but one turn serves many.
      avoiding_turns({.protocol = eager, .above = small, .up_to = beats_a_turn, .limits_bursts = true}),
      {.protocol = zero_copy, .above = small},
      avoiding_turns({.protocol = eager, .above = small, .up_to = beats_two_turns(settings), .limits_bursts = true}),
      {.protocol = bounce, .above = small, .up_to = as_limit(settings.device_pool) / 2},
      {.protocol = pipelined, .above = small},
      {.protocol = eager, .above = small},
      {.protocol = zero_copy, .above = beats_a_turn, .takes_any_allocation = true},
      {.protocol = staged},
  };
}

std::vector<Rule> collective_rules(const Settings::Buffers& settings) {
  const int64_t beats_a_turn = as_limit(settings.shared_gpu_limit);
  return {
      avoiding_turns({.protocol = eager, .up_to = as_limit(settings.shared_gpu_collective_limit)}),
      // Every rank would wait for a turn, where a root needs one for all.
      avoiding_turns({.protocol = eager, .up_to = beats_a_turn, .is_exchange_only = true, .limits_received = true}),
      {.protocol = zero_copy},
      avoiding_turns({.protocol = eager, .up_to = beats_a_turn}),
      avoiding_turns({.protocol = eager, .up_to = beats_two_turns(settings), .limits_received = true}),
      {.protocol = bounce},
      {.protocol = eager},
  };
}

std::vector<std::string> describe(const std::vector<Rule>& rules, const Settings::Buffers& settings) {
  // In the order of Protocol.
  constexpr std::array names{"staged", "eager", "zero-copy", "bounce", "pipelined"};
  const bool has_pool = settings.ipc && settings.device_pool > 0;
  const std::array is_on{true, settings.shared_memory, settings.ipc, has_pool, has_pool};
  std::vector<std::string> lines;
  for (const Rule& rule : rules) {
    const auto index = static_cast<size_t>(rule.protocol);
    if (!is_on[index] || rule.above >= rule.up_to) continue;
    std::string& line = lines.emplace_back(names[index]);
    if (rule.above > 0)
      line += rule.above % 1024 == 1023 ? ", from " + size_text(rule.above + 1) : ", over " + size_text(rule.above);
    if (rule.up_to < INT64_MAX) line += ", up to " + size_text(rule.up_to);
    if (rule.limits_bursts) line += " in all the sends that are started together";
    if (rule.limits_received) line += " for each reader";
    if (rule.is_nonblocking_only) line += ", nonblocking";
    if (rule.is_exchange_only) line += rule.limits_received ? ", if all send and receive" : ", in MPI_Sendrecv";
    if (rule.turns != Turns::either)
      line += rule.turns == Turns::only ? ", where ranks take turns" : ", unless ranks take turns";
    if (rule.takes_any_allocation) line += ", from an allocation of any size";
  }
  return lines;
}

}  // namespace gpurun::core
