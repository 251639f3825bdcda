#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "device/kernel_bodies.hpp"

namespace gpurun::core {

using device::Run;

/// Rows of equal length, evenly spaced both where they lie and in the packed message.
struct Strip {
  int64_t spread_offset;
  int64_t packed_offset;
  int64_t length;
  int64_t rows = 1;
  int64_t spread_stride = 0;
  int64_t packed_stride = 0;
};

/// Which bytes one element of a datatype covers, in the order in which they are sent.
class Layout {
 public:
  static Layout of_bytes(int64_t bytes);

  /// Adds `count` copies of `part`, the first at `offset` and the others `stride` apart.
  void append(const Layout& part, int64_t offset, int64_t count, int64_t stride);
  /// Sets the distance between elements. Call it after the last `append`.
  void finish(int64_t extent);

  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t extent() const { return extent_; }
  /// The offsets of the lowest byte and of the one past the highest, over `count` elements.
  [[nodiscard]] int64_t low(int64_t count) const {
    return probes_.front() + std::min<int64_t>(0, (count - 1) * extent_);
  }
  [[nodiscard]] int64_t high(int64_t count) const {
    return probes_.back() + 1 + std::max<int64_t>(0, (count - 1) * extent_);
  }
  /// True if `count` elements are one stretch of memory, already in packed order.
  [[nodiscard]] bool dense(int64_t count) const {
    return runs_.size() == 1 && runs_[0].rows == 1 && (count == 1 || extent_ == size_);
  }
  /// `count` elements at `base`, if they are evenly spaced rows in evenly spaced planes, as a subarray's are. They must
  /// have under 4 GiB.
  [[nodiscard]] std::optional<device::Box> box(uint64_t base, int64_t count) const;
  /// The first and last offset of each group of bytes that may be an allocation of its own, ascending.
  [[nodiscard]] const std::vector<int64_t>& probes() const { return probes_; }
  /// All offsets, lengths and strides, or-ed together.
  [[nodiscard]] uint64_t alignment_bits() const { return alignment_bits_; }

  /// Covers `bytes` of the packed elements with as few strips as it can. Packed offsets count from `first`.
  template <class Visit>
  void for_each_strip(int64_t first, int64_t bytes, Visit visit) const;

 private:
  template <class Visit>
  void for_each_strip_within(int64_t begin, int64_t end, Visit visit) const;
  void add(Run run);

  std::vector<Run> runs_;
  std::vector<int64_t> probes_;
  int64_t size_ = 0;
  int64_t extent_ = 0;
  uint64_t alignment_bits_ = 0;
  /// The distance between runs, if they are all alike.
  std::optional<int64_t> plane_stride_;
};

template <class Visit>
void Layout::for_each_strip_within(int64_t begin, int64_t end, Visit visit) const {
  for (const Run& run : runs_) {
    const int64_t last = std::min(end - run.packed, run.rows * run.length);
    for (int64_t at = std::max<int64_t>(begin - run.packed, 0); at < last;) {
      const int64_t length = std::min(run.length - at % run.length, last - at);
      const int64_t rows = length == run.length ? (last - at) / length : 1;
      visit(Strip{run.offset + at / run.length * run.stride + at % run.length, run.packed + at, length, rows,
                  run.stride, length});
      at += rows * length;
    }
  }
}

template <class Visit>
void Layout::for_each_strip(int64_t first, int64_t bytes, Visit visit) const {
  if (bytes == 0) return;
  const int64_t end = first + bytes;
  if (dense((end + size_ - 1) / size_)) return visit(Strip{runs_[0].offset + first, 0, bytes});
  int64_t element = first / size_;
  const auto from_element = [&](Strip strip) {
    strip.spread_offset += element * extent_;
    strip.packed_offset += element * size_ - first;
    visit(strip);
  };
  if (first % size_ != 0) {
    for_each_strip_within(first % size_, end - element * size_, from_element);
    ++element;
  }
  const int64_t whole = std::max<int64_t>(end / size_ - element, 0);
  for (const Run& run : runs_) {
    for (int64_t index = 0; index < std::min(whole, run.rows); ++index) {
      from_element(whole > run.rows ? Strip{run.offset + index * run.stride, run.packed + index * run.length,
                                            run.length, whole, extent_, size_}
                                    : Strip{run.offset + index * extent_, run.packed + index * size_, run.length,
                                            run.rows, run.stride, run.length});
    }
  }
  element += whole;
  for_each_strip_within(0, end - element * size_, from_element);
}

}  // namespace gpurun::core
