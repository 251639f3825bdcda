#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

namespace gpurun::device {

/// Hands out ranges of a fixed span, lowest first, so that the same few pages are used again and again.
class FreeList {
 public:
  static constexpr size_t alignment = 256;

  explicit FreeList(size_t capacity) : capacity_(capacity), free_{{0, capacity}} {}

  std::optional<size_t> take(size_t bytes) {
    bytes = padded(bytes);
    const auto range = std::ranges::find_if(free_, [&](const Range& each) { return each.end - each.begin >= bytes; });
    if (range == free_.end()) return std::nullopt;
    const size_t offset = range->begin;
    range->begin += bytes;
    if (range->begin == range->end) free_.erase(range);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    auto range =
        free_.insert(std::ranges::lower_bound(free_, offset, {}, &Range::begin), {offset, offset + padded(bytes)});
    if (range != free_.begin() && (range - 1)->end == range->begin) {
      (range - 1)->end = range->end;
      range = free_.erase(range) - 1;
    }
    if (range + 1 != free_.end() && (range + 1)->begin == range->end) {
      range->end = (range + 1)->end;
      free_.erase(range + 1);
    }
  }

  [[nodiscard]] size_t capacity() const { return capacity_; }
  [[nodiscard]] bool unused() const { return free_.size() == 1 && free_[0].end - free_[0].begin == capacity_; }

 private:
  struct Range {
    size_t begin;
    size_t end;
  };

  static size_t padded(size_t bytes) { return (std::max<size_t>(bytes, 1) + alignment - 1) / alignment * alignment; }

  size_t capacity_;
  std::vector<Range> free_;
};

}  // namespace gpurun::device
