#include "relay.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "probe/job/processes.hpp"

namespace gpurun::relay {
namespace {

constexpr std::string_view before_status = " ended with status ";
constexpr size_t longest_announcement = 512;

std::string marker_for(std::string_view launch_id) { return fmt::format("\x1egpurun-{} ", launch_id); }

}  // namespace

void send(std::string_view launch_id, std::string_view message) {
  const std::string line = fmt::format("{}{}\n", marker_for(launch_id), message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void announce_failure(int rank, int status) {
  const bool is_signal = status > 128 && status - 128 < SIGRTMIN;
  log::error(fmt::format("rank {} on {}{}{}{}", rank, probe::host_name(), before_status, status,
                         is_signal ? fmt::format(" ({})", strsignal(status - 128)) : ""));
}

Filter::Filter(std::string_view launch_id) : marker_(marker_for(launch_id)) {}

void Filter::look_for_failure(std::string_view block) {
  const std::string text = std::exchange(last_line_, {}).append(block);
  const size_t complete = text.rfind('\n') + 1;
  last_line_ = text.substr(std::max(complete, text.size() - std::min(text.size(), longest_announcement)));
  for (size_t start = 0; !first_failure_ && (start = text.find("gpurun: error: rank ", start)) < complete; ++start) {
    const std::string line = text.substr(start, text.find('\n', start) - start);
    const size_t mark = line.find(before_status);
    if (mark == std::string::npos) continue;
    const auto words = split(line.substr(mark + before_status.size()));
    const auto status = words.empty() ? std::nullopt : parse_number<unsigned char>(words.front());
    if (status > 0) first_failure_ = status;
  }
}

std::string Filter::pass(std::string_view block) {
  if (block.empty()) return std::exchange(held_, {});
  if (!first_failure_) look_for_failure(block);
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
