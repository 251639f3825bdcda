#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// How ranks reach the launching gpurun: by lines on stderr, which every launcher forwards. So gpurun needs no
/// connection of its own, and nodes need share no file system.
namespace gpurun::relay {

/// Sends one line of text, which the user does not see.
void send(std::string_view launch_id, std::string_view message);

/// Tells the user, and thereby the launching gpurun, that a rank has failed.
void announce_failure(int rank, int status);

/// Reads the launcher's stderr.
class Filter {
 public:
  explicit Filter(std::string_view launch_id);

  /// Returns what is to be passed on. It holds back only what may be the start of a message; an empty block ends that.
  std::string pass(std::string_view block);

  [[nodiscard]] const std::vector<std::string>& messages() const { return messages_; }
  /// The status of the first rank that failed. Launchers mix it with those of the ranks that they then killed.
  [[nodiscard]] std::optional<int> first_failure() const { return first_failure_; }

 private:
  void look_for_failure(std::string_view block);

  std::string marker_;
  std::string held_;
  std::vector<std::string> messages_;
  std::string last_line_;
  std::optional<int> first_failure_;
};

}  // namespace gpurun::relay
