#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/environment.hpp"
#include "config/table.hpp"

namespace gpurun::config {

/// A setting's value, and where that came from.
struct Entry {
  Value value;
  /// `default`, `FILE:LINE`, `variable NAME` or `flag --NAME`.
  std::string source = "default";
  /// The place in a site file that locks the setting, or empty.
  std::string locked_by = {};

  [[nodiscard]] bool is_set() const { return source != "default"; }
};

/// One entry for each row of the table, by key.
using Entries = std::map<std::string_view, Entry>;

Entries default_entries();

/// Reads `text` for `setting`. An error starts with `source`.
Value parse_from(const Setting& setting, std::string_view text, std::string_view source);

/// Changes one entry. Throws if the text is bad or the entry is locked.
void assign(Entries& entries, const Setting& setting, std::string_view text, const std::string& source);

inline constexpr const char* mvapich_retry_count = "MV2_PSM_EP_OPEN_RETRY_COUNT";
inline constexpr const char* mvapich_retry_seconds = "MV2_PSM_EP_OPEN_RETRY_SECS";

/// Fills in the retry settings that nobody has set or locked: from MVAPICH's variables, and with a cap on the delay
/// that is no shorter than the first delay.
void complete_retry_settings(Entries& entries, const Environment& environment);

Settings typed(const Entries& entries);

}  // namespace gpurun::config
