#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/settings.hpp"
#include "config/value.hpp"

namespace gpurun::config {

/// One row of the table, which yields the setting's key, variable, flag, help and reference entry.
struct Setting {
  std::string_view key;
  /// With its dashes. Empty if the setting has no flag.
  std::string_view flag;
  /// What the flag means when it stands alone. Empty if it needs a value.
  std::string_view flag_means;
  Type type;
  std::string_view default_text;
  /// One line, for `--help`.
  std::string_view summary;
  /// What the reference and the site's default file add to the summary.
  std::string_view details;
  void (*store)(Settings&, const Type&, const Value&);

  /// `GPURUN_RETRY_COUNT` for `retry.count`.
  [[nodiscard]] std::string variable() const;
  /// `retry` and `count`.
  [[nodiscard]] std::string_view section() const { return key.substr(0, key.find('.')); }
  [[nodiscard]] std::string_view name() const { return key.substr(key.find('.') + 1); }
  [[nodiscard]] bool repeatable() const { return type.kind == Type::Kind::words; }
};

std::span<const Setting> table();

/// The row with this key, or null.
const Setting* find_setting(std::string_view key);

/// The defaults, overlaid with the variables that gpurun gave this rank. It reads no file and needs no TOML
/// library, so the preloaded library may call it. A bad value leaves the default, with a warning.
Settings settings_from_variables();

}  // namespace gpurun::config
