#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun::plan {

/// The numbers of CPUs or NUMA nodes, ascending and without repeats.
using IdList = std::vector<int>;

inline constexpr int largest_id = 65535;

IdList sorted_ids(std::vector<int> ids);

/// Reads `0-3,8`. Empty if the text is malformed or goes past `largest_id`.
std::optional<IdList> parse_ids(std::string_view text);
std::string format_ids(const IdList& ids);

}  // namespace gpurun::plan
