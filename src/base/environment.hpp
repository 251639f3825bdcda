#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gpurun {

/// A copy of a process's variables, so that code which reads them can be tested with made-up ones.
using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();

/// Sets each of `changes` in `environment`.
inline void overlay(Environment& environment, const Environment& changes) {
  for (const auto& [name, value] : changes) environment[name] = value;
}

std::optional<std::string> variable(const char* name);
std::optional<std::string> variable(const Environment& environment, std::string_view name);

/// The number that `text` spells in full, if any.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

template <class Number>
std::optional<Number> number_variable(const char* name) {
  return parse_number<Number>(variable(name).value_or(""));
}

}  // namespace gpurun
