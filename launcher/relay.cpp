#include "relay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpurun::relay {
namespace {

constexpr std::string_view receipt = "signalled";

std::string marker_for(std::string_view launch_id) { return fmt::format("\x1egpurun-{} ", launch_id); }

}  // namespace

void send(std::string_view launch_id, std::string_view message) {
  const std::string line = fmt::format("{}{}\n", marker_for(launch_id), message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void send_failure(std::string_view launch_id, int status, bool was_stopped) {
  send(launch_id, fmt::format("{} {}", was_stopped ? "stopped" : "failed", status));
}

std::optional<int> first_failure(const std::vector<std::string>& messages) {
  for (const std::string_view kind : {"failed ", "stopped "}) {
    for (const std::string_view message : messages) {
      if (message.starts_with(kind)) return parse_number<int>(message.substr(kind.size()));
    }
  }
  return std::nullopt;
}

void send_receipt(std::string_view launch_id) { send(launch_id, receipt); }

bool has_receipt(const std::vector<std::string>& messages) { return std::ranges::count(messages, receipt) != 0; }

void send_gpu_count(std::string_view launch_id, const GpuCount& count) {
  send(launch_id, fmt::format("{} {} {}", count.rank, count.gpus, count.node));
}

std::vector<GpuCount> gpu_counts(const std::vector<std::string>& messages) {
  std::vector<GpuCount> counts;
  for (const auto& message : messages) {
    const auto fields = split(message);
    const auto rank = fields.size() == 3 ? parse_number<int>(fields[0]) : std::nullopt;
    if (rank) counts.push_back({*rank, parse_number<int>(fields[1]).value_or(0), fields[2]});
  }
  return counts;
}

Filter::Filter(std::string_view launch_id) : marker_(marker_for(launch_id)) {}

std::string Filter::pass(std::string_view block) {
  if (block.empty()) return std::exchange(held_, {});

  const std::string text = std::exchange(held_, {}).append(block);
  std::string passed;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t start = std::min(rest.find(marker_.front()), rest.size());
    passed += rest.substr(0, start);
    rest.remove_prefix(start);
    if (rest.starts_with(marker_) && contains(rest, "\n")) {
      const size_t end = rest.find('\n');
      messages_.emplace_back(rest.substr(marker_.size(), end - marker_.size()));
      rest.remove_prefix(end + 1);
    } else if (rest.starts_with(marker_) || marker_.starts_with(rest)) {
      held_ = rest;
      break;
    } else {
      passed += rest.front();
      rest.remove_prefix(1);
    }
  }
  return passed;
}

}  // namespace gpurun::relay
