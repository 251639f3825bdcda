#include "plan/id_list.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpurun::plan {

IdList sorted_ids(std::vector<int> ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

// hwloc's parser reads 010 as octal, takes `3-1` for nothing and allocates whatever a range asks for.
std::optional<IdList> parse_ids(std::string_view text) {
  std::vector<bool> named(largest_id + 1);
  int end = 0;
  for (const auto& part : split(text, ", \t\r\n")) {
    const std::string_view range = part;
    const auto dash = range.find('-');
    const auto first = parse_number<int>(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_number<int>(range.substr(dash + 1));
    if (!first || !last || *last < *first || *last > largest_id) return std::nullopt;
    std::fill(named.begin() + *first, named.begin() + *last + 1, true);
    end = std::max(end, *last + 1);
  }
  IdList ids;
  for (int id = 0; id < end; ++id) {
    if (named[id]) ids.push_back(id);
  }
  return ids;
}

std::string format_ids(const IdList& ids) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    text += (first == 0 ? "" : ",") + std::to_string(ids[first]);
    if (last > first) text.append("-").append(std::to_string(ids[last]));
  }
  return text;
}

}  // namespace gpurun::plan
