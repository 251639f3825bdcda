#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace gpurun::config {

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
std::string_view trimmed(std::string_view text);

/// A user's text as a message shows it: in quotes, control characters escaped, and cut short if it is long.
std::string shown(std::string_view text);

/// The letters to add, drop, change or swap to get from one word to the other, whatever their case.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// The candidate that is spelled most like `word`. There must be one.
std::string nearest(std::string_view word, std::span<const std::string> candidates);

}  // namespace gpurun::config
