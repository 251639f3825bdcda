#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "probe/job/rank_context.hpp"

/// `--report`: what each rank really did.
namespace gpurun {

/// One line of JSON, from the `report::record` lines of a rank that has ended.
std::string summarise_rank(const probe::RankContext& context, int status, std::string_view records);

/// Throws an Error if the report could not be written to `file` when the job has ended.
void check_report_file(const std::filesystem::path& file);

/// Writes JSON to `file`, or a table to stderr if that is empty or fails.
void write_report(const std::vector<std::string>& summaries, int ranks, const std::filesystem::path& file);

}  // namespace gpurun
