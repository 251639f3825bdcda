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

/// Says that a rank has ended badly: by itself, or after it was told to stop.
void send_failure(std::string_view launch_id, int status, bool was_stopped);

/// The status of the first rank that failed by itself, or else of the first that was stopped. Launchers mix it with
/// those of the ranks that they then killed, and Hydra may even exit with 0.
std::optional<int> first_failure(const std::vector<std::string>& messages);

/// Says that a carried signal to stop has reached a rank.
void send_receipt(std::string_view launch_id);
bool has_receipt(const std::vector<std::string>& messages);

/// A node's answer to a census.
struct GpuCount {
  int rank;
  int gpus;
  std::string node;
};

void send_gpu_count(std::string_view launch_id, const GpuCount& count);
std::vector<GpuCount> gpu_counts(const std::vector<std::string>& messages);

/// Reads the launcher's stderr.
class Filter {
 public:
  explicit Filter(std::string_view launch_id);

  /// Returns what is to be passed on. It holds back only what may be the start of a message; an empty block ends that.
  std::string pass(std::string_view block);

  [[nodiscard]] const std::vector<std::string>& messages() const { return messages_; }

 private:
  std::string marker_;
  std::string held_;
  std::vector<std::string> messages_;
};

}  // namespace gpurun::relay
