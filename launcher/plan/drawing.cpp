#include "plan/drawing.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gpurun::drawing {
namespace {

std::string escaped(std::string_view words) {
  std::string xml;
  for (const char letter : words) {
    xml += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return xml;
}

std::string moved(const Box& box, int x, int y) {
  return box.svg.empty() ? "" : fmt::format("<g transform=\"translate({},{})\">{}</g>\n", x, y, box.svg);
}

std::string rectangle(int width, int height, std::string_view fill) {
  return fmt::format(R"(<rect width="{}" height="{}" rx="3" fill="{}" stroke="#9aa3ad" stroke-width="0.7"/>)", width,
                     height, fill);
}

}  // namespace

// The font is monospaced, so the width is known without measuring.
Box text(std::string_view words, int font_size, std::string_view weight) {
  return {
      (static_cast<int>(words.size()) * font_size * 61 + 99) / 100, font_size + 3,
      fmt::format(R"(<text y="{0}" font-size="{0}" font-weight="{1}">{2}</text>)", font_size, weight, escaped(words))};
}

Box flow(const std::vector<Box>& boxes, int width, int gap) {
  Box all;
  int x = 0;
  int y = 0;
  for (const Box& box : boxes) {
    if (box.svg.empty()) continue;
    if (x > 0 && x + box.width > width) {
      x = 0;
      y = all.height + gap;
    }
    all.svg += moved(box, x, y);
    all.width = std::max(all.width, x + box.width);
    all.height = std::max(all.height, y + box.height);
    x += box.width + gap;
  }
  return all;
}

Box tile(const Box& content, int width, int height, const std::vector<std::string>& fills, std::string_view tooltip) {
  Box box{width, height, tooltip.empty() ? "" : fmt::format("<title>{}</title>", escaped(tooltip))};
  if (fills.size() > 1) {
    const double stripe = static_cast<double>(width) / static_cast<double>(fills.size());
    for (int i = 0; const std::string& fill : fills) {
      box.svg +=
          fmt::format(R"(<rect x="{:.1f}" width="{:.1f}" height="{}" fill="{}"/>)", stripe * i++, stripe, height, fill);
    }
  }
  box.svg += rectangle(width, height, fills.size() == 1 ? fills[0] : "none");
  box.svg += moved(content, (width - content.width) / 2, (height - content.height) / 2);
  return box;
}

Box frame(const Box& content, int margin, std::string_view fill) {
  return tile(content, content.width + 2 * margin, content.height + 2 * margin, {std::string(fill)});
}

std::string document(const Box& content, std::string_view title) {
  constexpr int margin = 12;
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" fill=\"#1c2430\" "
      "font-family=\"'DejaVu Sans Mono',Menlo,Consolas,monospace\">\n<title>{2}</title>\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{3}</svg>\n",
      content.width + 2 * margin, content.height + 2 * margin, escaped(title), moved(content, margin, margin));
}

}  // namespace gpurun::drawing
