#include "config/resolve.hpp"

#include "base/error.hpp"

namespace gpurun::config {

Resolved resolve(const Request& request, const Environment& environment) {
  Resolved resolved;
  for (const Setting& setting : table()) {
    Resolved::Entry entry{setting.type.parse(setting.default_text), "default", ""};
    try {
      if (const auto text = variable(environment, setting.variable()); text && !text->empty()) {
        entry.source = "variable " + setting.variable();
        entry.value = setting.type.parse(*text);
      }
      Words words;
      for (const Request::Flag& flag : request.flags) {
        if (flag.setting != &setting) continue;
        entry.source = "flag " + std::string(setting.flag);
        words.push_back(flag.text);
        entry.value = setting.repeatable() ? Value(words) : setting.type.parse(flag.text);
      }
    } catch (const Error& failure) {
      throw Error(entry.source + ": " + failure.what(), failure.remedy());
    }
    setting.store(resolved.settings, setting.type, entry.value);
    if (entry.source != "default") {
      resolved.launch_variables[setting.variable()] = canonical(entry.value);
      if (setting.read_by_ranks()) resolved.rank_variables[setting.variable()] = canonical(entry.value);
    }
    resolved.entries.emplace(setting.key, entry);
  }
  return resolved;
}

}  // namespace gpurun::config
