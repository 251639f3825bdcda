#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Boxes that know their size and nest, as SVG.
namespace gpurun::drawing {

struct Box {
  int width = 0;
  int height = 0;
  std::string svg;
};

/// One line of ASCII text.
Box text(std::string_view words, int font_size, std::string_view weight = "normal");

/// Left to right, on a new row whenever `width` is used up. A width of 0 makes a column.
Box flow(const std::vector<Box>& boxes, int width, int gap);

/// `content` in the middle of a rounded rectangle with a stripe for each fill.
Box tile(const Box& content, int width, int height, const std::vector<std::string>& fills,
         std::string_view tooltip = "");

/// `content` with a margin, on a rounded rectangle.
Box frame(const Box& content, int margin, std::string_view fill);

std::string document(const Box& content, std::string_view title);

}  // namespace gpurun::drawing
