#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"
#include "config/table.hpp"

/// Finds what a misspelled key or variable was meant to be.
namespace gpurun::config {

/// The setting whose variable this is, or null.
const Setting* setting_of_variable(std::string_view name);

/// Throws unless a shell can export `name`.
void check_variable_name(std::string_view name, std::string_view source);

/// The key that `key` is most likely to mean, among the settings and `others`.
std::string nearest_key(std::string_view key, Words others = {});

/// One warning for each variable that looks like a setting's but is not.
std::vector<std::string> misspelled_variables(const Environment& environment);

}  // namespace gpurun::config
