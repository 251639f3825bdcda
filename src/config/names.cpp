#include "config/names.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "config/spelling.hpp"

namespace gpurun::config {
namespace {

/// The setting that people would call `word`: by the end of its key, or by its flag.
const Setting* setting_called(std::string_view word, std::size_t slips) {
  std::string plain = lower_case(word);
  std::ranges::replace(plain, '-', '_');
  for (const Setting& setting : table()) {
    std::string flag(setting.flag.substr(setting.flag.empty() ? 0 : 2));
    std::ranges::replace(flag, '-', '_');
    if (edit_distance(plain, setting.name()) <= slips) return &setting;
    if (!flag.empty() && edit_distance(plain, flag) <= slips) return &setting;
  }
  return nullptr;
}

std::optional<std::string> variable_meant_by(const std::string& name) {
  constexpr std::string_view prefix = "GPURUN_";
  const std::string upper = upper_case(name);
  if (!upper.starts_with(prefix)) return std::nullopt;
  Words known{"GPURUN_SITE_DIR"};
  for (const Setting& setting : table()) known.push_back(setting.variable());
  const std::string closest = nearest(name, known);
  if (closest == name) return std::nullopt;
  if (edit_distance(name, closest) <= 2) return closest;
  if (const Setting* setting = setting_called(upper.substr(prefix.size()), 0)) return setting->variable();
  const bool in_a_section = std::ranges::any_of(table(), [&](const Setting& setting) {
    return upper.starts_with(fmt::format("{}{}_", prefix, upper_case(setting.section())));
  });
  return in_a_section ? std::optional(closest) : std::nullopt;
}

}  // namespace

const Setting* setting_of_variable(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &Setting::variable);
  return found != table().end() ? &*found : nullptr;
}

void check_variable_name(std::string_view name, std::string_view source) {
  const auto digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto allowed = [&](char letter) { return digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z'); };
  if (name.empty() || digit(name[0]) || !std::ranges::all_of(lower_case(name), allowed)) {
    throw Error(fmt::format("{}: {} is not a variable's name", source, shown(name)),
                "Use letters, digits and underscores, and do not start with a digit.");
  }
}

std::string nearest_key(std::string_view key, Words others) {
  for (const Setting& setting : table()) others.emplace_back(setting.key);
  std::string closest = nearest(key, others);
  if (edit_distance(key, closest) <= 2) return closest;
  const Setting* misplaced = setting_called(key.substr(key.rfind('.') + 1), 1);
  return misplaced != nullptr ? std::string(misplaced->key) : closest;
}

std::vector<std::string> misspelled_variables(const Environment& environment) {
  std::vector<std::string> warnings;
  for (const auto& [name, value] : environment) {
    if (const auto meant = variable_meant_by(name)) {
      warnings.push_back(
          fmt::format("the variable {} is not a setting, and is ignored. Did you mean {}?", shown(name), *meant));
    }
  }
  return warnings;
}

}  // namespace gpurun::config
