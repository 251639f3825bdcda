#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "probe/job/rank_context.hpp"

/// `--report`. Each rank's summary reaches the launching gpurun as a marked line on stderr, which every launcher
/// forwards, so nodes need share no file system.
namespace gpurun {

/// One line of JSON, from the `report::record` lines of a rank that has ended.
std::string summarise_rank(const probe::RankContext& context, int status, std::string_view records);

void send_summary(std::string_view launch_id, std::string_view summary);

/// Takes the summaries out of the launcher's stderr.
class SummaryFilter {
 public:
  explicit SummaryFilter(std::string_view launch_id);

  /// Returns what is to be passed on. It holds back only what may be the start of a summary; an empty block ends that.
  std::string pass(std::string_view block);
  [[nodiscard]] const std::vector<std::string>& summaries() const { return summaries_; }

 private:
  std::string marker_;
  std::string held_;
  std::vector<std::string> summaries_;
};

/// Throws an Error if the report could not be written to `file` when the job has ended.
void check_report_file(const std::filesystem::path& file);

/// Writes JSON to `file`, or a table to stderr if that is empty or fails.
void write_report(const std::vector<std::string>& summaries, int ranks, const std::filesystem::path& file);

}  // namespace gpurun
