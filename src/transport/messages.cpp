#include "transport/messages.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/host_name.hpp"
#include "base/log.hpp"
#include "base/report.hpp"

namespace gpurun::transport {
namespace {

constexpr int talkative_ranks = 8;
constexpr std::uint64_t retries_logged_in_full = 10;
constexpr std::uint64_t ranks_joining_each_retry = 8;

/// Beyond the talkative ranks, one speaks for its node.
bool speaks(int rank) {
  if (rank < talkative_ranks || log::level() == log::Level::verbose) return true;
  static const bool first = log::first_on_node("retry");
  return first;
}

std::string describe(int rank, const FailedAttempt& attempt) {
  return fmt::format("{} rank {}: {} failed with {} ({})", host_name(), rank, attempt.call, attempt.failure.name,
                     attempt.code);
}

}  // namespace

bool worth_logging(int rank, std::uint64_t retry) {
  if (rank < talkative_ranks) return retry <= retries_logged_in_full || std::has_single_bit(retry);
  const std::uint64_t silent = std::min(rank / ranks_joining_each_retry, retries_logged_in_full);
  return std::has_single_bit(retry) && retry > silent;
}

void announce_retry(const RetryOptions& options, const FailedAttempt& attempt, Seconds delay) {
  report::record("retry", attempt.call);
  if (options.log == Settings::RetryLog::off || log::level() == log::Level::quiet) return;
  const bool wanted = log::level() == log::Level::verbose || worth_logging(options.rank, attempt.number);
  if (!wanted || !speaks(options.rank)) return;
  const std::string limit = options.policy.count < 0 ? "unlimited" : std::to_string(options.policy.count);
  const std::string line = fmt::format("gpurun: {}; retry {} of {} in {:.3g} s\n", describe(options.rank, attempt),
                                       attempt.number, limit, delay.count());
  // Not through stdio, where the line would wait in the program's buffer for as long as the retries take.
  const int file = options.log == Settings::RetryLog::standard_output ? STDOUT_FILENO : STDERR_FILENO;
  [[maybe_unused]] const ssize_t written = write(file, line.data(), line.size());
}

void announce_giving_up(const RetryOptions& options, const FailedAttempt& attempt) {
  if (options.rank >= talkative_ranks && !log::first_on_node("retry-gave-up")) return;
  const std::uint64_t retries = attempt.number - 1;
  const std::string outcome = retries == 0
                                  ? "retries are off"
                                  : fmt::format("giving up after {} {}", retries, retries == 1 ? "retry" : "retries");
  log::error(Error(fmt::format("{}; {}", describe(options.rank, attempt), outcome),
                   fmt::format("{}. To wait longer, raise --retry-count (GPURUN_RETRY_COUNT); -1 is no limit.",
                               attempt.failure.remedy)));
}

}  // namespace gpurun::transport
