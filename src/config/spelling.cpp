#include "config/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace gpurun::config {
namespace {

constexpr std::size_t longest_shown = 80;

// Not <cctype>: the program that links us may have set a Turkish locale.
std::string shifted(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= from && letter < from + 26) letter = static_cast<char>(letter - from + to);
  }
  return result;
}

}  // namespace

std::string lower_case(std::string_view text) { return shifted(text, 'A', 'a'); }
std::string upper_case(std::string_view text) { return shifted(text, 'a', 'A'); }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string shown(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result = "\"";
  for (const unsigned char byte : text.substr(0, longest_shown)) {
    if (byte < ' ' || byte == 0x7f) {
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    } else {
      result += static_cast<char>(byte);
    }
  }
  return result + (text.size() > longest_shown ? "...\"" : "\"");
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  const std::string a = lower_case(from.substr(0, longest_shown));
  const std::string b = lower_case(to.substr(0, longest_shown));
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
  return *std::ranges::min_element(candidates, {}, [&](const std::string& each) { return edit_distance(word, each); });
}

}  // namespace gpurun::config
