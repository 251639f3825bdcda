#include "base/log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <set>
#include <thread>

#include "base/environment.hpp"
#include "base/variables.hpp"

namespace gpurun::log {
namespace {

std::atomic<Level>& current_level() {
  static std::atomic<Level> current = [] {
    const auto word = variable(variables::log_level);
    return word == "quiet" ? Level::quiet : word == "verbose" ? Level::verbose : Level::normal;
  }();
  return current;
}

void write_line(std::string_view label, std::string_view message) {
  const std::string line = fmt::format("gpurun: {}{}\n", label, message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

/// An abort often follows an error, and Hydra then drops what it has not read yet.
void wait_for_reader() {
  using namespace std::chrono_literals;
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode)) return;
  int unread = 0;
  for (auto waited = 0ms; waited < 200ms && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; waited += 1ms) {
    std::this_thread::sleep_for(1ms);
  }
}

bool first_in_process(std::string_view topic) {
  static std::mutex mutex;
  // Never destroyed: a program may call MPI from its own exit handlers.
  static auto& seen = *new std::set<std::string, std::less<>>;
  const std::scoped_lock lock(mutex);
  return seen.emplace(topic).second;
}

}  // namespace

Level level() { return current_level(); }

void set_level(Level level) { current_level() = level; }

void error(std::string_view message) {
  write_line("error: ", message);
  wait_for_reader();
}

void error(const Error& failure) {
  error(failure.remedy().empty() ? failure.what() : fmt::format("{}\ngpurun:   {}", failure.what(), failure.remedy()));
}

void warning(std::string_view message) {
  if (level() != Level::quiet) write_line("warning: ", message);
}

void explain(std::string_view message) {
  if (level() == Level::verbose) write_line("", message);
}

bool first_on_node(std::string_view topic) {
  if (!first_in_process(topic)) return false;
  if (const auto folder = variable(variables::job_dir)) {
    const std::string marker = fmt::format("{}/said-{}", *folder, topic);
    const int file = open(marker.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file >= 0) return close(file) == 0;
    if (errno == EEXIST) return false;
  }
  return number_variable<int>(variables::local_rank).value_or(0) == 0;
}

void warning_once(std::string_view topic, std::string_view message) {
  if (level() != Level::quiet && first_on_node(topic)) warning(message);
}

void explain_once(std::string_view topic, std::string_view message) {
  if (level() == Level::verbose && first_on_node(topic)) explain(message);
}

}  // namespace gpurun::log
