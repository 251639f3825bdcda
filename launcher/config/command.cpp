#include "config/command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "config/layers.hpp"
#include "config/spelling.hpp"
#include "resolve.hpp"

namespace gpurun {
namespace {

void print_json(const config::Resolved& resolved) {
  nlohmann::ordered_json all;
  for (const config::Setting& setting : config::table()) {
    const config::Entry& entry = resolved.entries.at(setting.key);
    auto& item = all[std::string(setting.key)];
    std::visit([&](const auto& value) { item["value"] = value; }, entry.value);
    item["source"] = entry.source;
    if (!entry.locked_by.empty()) item["locked_by"] = entry.locked_by;
  }
  for (const auto& [name, value] : resolved.env) {
    all["env." + name] = {{"value", value}, {"source", resolved.env_sources.at(name)}};
  }
  fmt::print("{}\n", all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::string on_one_line(const std::string& text) {
  const bool is_plain = std::ranges::none_of(text, [](unsigned char byte) { return byte < ' '; });
  return is_plain && !text.empty() ? text : config::shown(text);
}

void print_table(const config::Resolved& resolved) {
  constexpr std::string_view row = "{:<22} {:<12} {}\n";
  fmt::print(row, "SETTING", "VALUE", "SOURCE");
  for (const config::Setting& setting : config::table()) {
    const config::Entry& entry = resolved.entries.at(setting.key);
    const std::string lock = entry.locked_by.empty() ? "" : ", locked by " + entry.locked_by;
    fmt::print(row, setting.key, on_one_line(setting.type.display(entry.value)), entry.source + lock);
  }
  for (const auto& [name, value] : resolved.env) {
    fmt::print(row, "env." + name, on_one_line(value), resolved.env_sources.at(name));
  }

  const Environment environment = current_environment();
  const auto list = [](const config::Words& words) {
    return words.empty() ? "none" : fmt::to_string(fmt::join(words, "\n             "));
  };
  fmt::print("\nSite folder: {}\nUser file:   {}\nFiles read:  {}\nProfiles:    {}\n",
             config::site_folder(environment).native(), config::user_file(environment).value_or("none").native(),
             list(resolved.files), list(resolved.profiles));
}

}  // namespace

int config_command(const Options& options) {
  const config::Resolved resolved = resolve_settings(options, variable(config::layers_variable).has_value());
  for (const std::string& warning : resolved.warnings) log::warning(warning);
  (options.json ? print_json : print_table)(resolved);
  return 0;
}

}  // namespace gpurun
