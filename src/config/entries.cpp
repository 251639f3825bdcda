#include "config/entries.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "config/spelling.hpp"

namespace gpurun::config {

Entries default_entries() {
  Entries entries;
  for (const Setting& setting : table()) entries[setting.key] = {setting.type.parse(setting.default_text)};
  return entries;
}

Value parse_from(const Setting& setting, std::string_view text, std::string_view source) {
  try {
    return setting.type.parse(text);
  } catch (const Error& failure) {
    throw Error(fmt::format("{}: {} for {}", source, failure.what(), setting.key), failure.remedy());
  }
}

void assign(Entries& entries, const Setting& setting, std::string_view text, const std::string& source) {
  Value value = parse_from(setting, text, source);
  Entry& entry = entries.at(setting.key);
  if (entry.locked_by.empty()) {
    entry = {std::move(value), source};
  } else if (value != entry.value) {
    throw Error(fmt::format("{}: {} is locked to {} by {}", source, setting.key,
                            shown(setting.type.display(entry.value)), entry.locked_by),
                "Leave this setting out, or ask the site's administrator to change that file.");
  }
}

void complete_retry_settings(Entries& entries, const Environment& environment) {
  const auto suggest = [&](std::string_view key, std::string_view text, const std::string& source) {
    const Entry& entry = entries.at(key);
    const bool open = !entry.is_set() && entry.locked_by.empty();
    if (open) assign(entries, *find_setting(key), text, source);
    return open;
  };

  const std::string count = variable(environment, mvapich_retry_count).value_or("");
  const std::string seconds = variable(environment, mvapich_retry_seconds).value_or("");
  const bool counted = !count.empty() && suggest("retry.count", count, fmt::format("variable {}", mvapich_retry_count));
  if (counted || !seconds.empty()) {
    // A count alone was chosen with MVAPICH's own 10 seconds in mind.
    const std::string source =
        fmt::format("variable {}", seconds.empty() ? mvapich_retry_count : mvapich_retry_seconds);
    if (suggest("retry.delay", seconds.empty() ? "10" : seconds, source)) {
      suggest("retry.factor", "1", source);
      suggest("retry.jitter", "0", source);
    }
  }

  const Entry& delay = entries.at("retry.delay");
  if (std::get<double>(delay.value) > std::get<double>(entries.at("retry.max_delay").value)) {
    suggest("retry.max_delay", canonical(delay.value), "follows retry.delay");
  }
}

Settings typed(const Entries& entries) {
  Settings settings;
  for (const Setting& setting : table()) setting.store(settings, setting.type, entries.at(setting.key).value);
  return settings;
}

Settings settings_from_variables() {
  const Environment environment = current_environment();
  Entries entries = default_entries();
  const auto or_warn = [](std::string_view topic, const auto& step) {
    try {
      step();
    } catch (const Error& failure) {
      log::warning_once(topic, fmt::format("{}; it is ignored. {}", failure.what(), failure.remedy()));
    }
  };
  for (const Setting& setting : table()) {
    const std::string name = setting.variable();
    const std::string text = variable(environment, name).value_or("");
    if (!trimmed(text).empty()) or_warn(name, [&] { assign(entries, setting, text, "variable " + name); });
  }
  or_warn("mvapich-retry", [&] { complete_retry_settings(entries, environment); });
  return typed(entries);
}

}  // namespace gpurun::config
