#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"

namespace gpurun {

/// Strings as `execve` takes them.
class StringArray {
 public:
  explicit StringArray(std::span<const std::string> words);
  explicit StringArray(const Environment& environment);
  StringArray(const StringArray&) = delete;
  StringArray& operator=(const StringArray&) = delete;

  [[nodiscard]] char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

bool is_executable(const std::filesystem::path& path);

/// Every executable file of this name in the folders of PATH, in order.
std::vector<std::filesystem::path> find_in_path(std::string_view name, const Environment& environment);

/// A status from `waitpid` as a shell gives it: the exit code, or 128 + the signal.
int shell_status(int wait_status);

struct Captured {
  /// As `shell_status`; 127 if the command could not be started.
  int status = 127;
  bool timed_out = false;
  /// Stdout and stderr together.
  std::string output;
};

/// Runs a command to its end with `input` on stdin. At the time limit, its process group is killed.
/// A first word without a slash is looked up in the PATH of `environment`.
Captured capture(const std::vector<std::string>& words, std::chrono::milliseconds time_limit,
                 const Environment& environment = current_environment(), std::string_view input = {});

}  // namespace gpurun
