#include "core/layout.hpp"

#include <cstdlib>
#include <utility>

namespace gpurun::core {
namespace {

// Device memory is mapped in pieces of 2 MiB at least, so no smaller gap can hide another kind of memory.
constexpr int64_t allocation_gap = int64_t{1} << 20;

std::vector<int64_t> probes_of(const std::vector<Run>& runs) {
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const Run& run : runs) {
    const auto [first, last] = std::minmax({run.offset, run.offset + (run.rows - 1) * run.stride});
    const bool apart = std::abs(run.stride) >= allocation_gap;
    spans.emplace_back(first, (apart ? first : last) + run.length - 1);
    if (apart) spans.emplace_back(last, last + run.length - 1);
  }
  std::ranges::sort(spans);
  std::vector<int64_t> probes;
  for (const auto& [first, last] : spans) {
    if (probes.empty() || first - probes.back() >= allocation_gap) probes.insert(probes.end(), {first, last});
    probes.back() = std::max(probes.back(), last);
  }
  return probes;
}

std::optional<int64_t> plane_stride_of(const std::vector<Run>& runs, int64_t extent) {
  if (runs.empty()) return std::nullopt;
  const int64_t stride = runs.size() > 1 ? runs[1].offset - runs[0].offset : extent;
  const auto differs = [&](const Run& run, const Run& next) {
    return next.offset != run.offset + stride || next.length != run.length || next.rows != run.rows ||
           next.stride != run.stride;
  };
  return std::ranges::adjacent_find(runs, differs) == runs.end() ? std::optional(stride) : std::nullopt;
}

}  // namespace

Layout Layout::of_bytes(int64_t bytes) {
  Layout layout;
  layout.add({0, bytes, 1, 0, 0});
  layout.finish(bytes);
  return layout;
}

void Layout::append(const Layout& part, int64_t offset, int64_t count, int64_t stride) {
  if (part.runs_.empty() || count == 0) return;
  if (part.runs_.size() == 1) {
    const Run& run = part.runs_[0];
    if (run.rows == 1) return add({offset + run.offset, run.length, count, stride, 0});
    if (run.rows * run.stride == stride) return add({offset + run.offset, run.length, run.rows * count, run.stride, 0});
  }
  for (int64_t index = 0; index < count; ++index) {
    for (Run run : part.runs_) {
      run.offset += offset + index * stride;
      add(run);
    }
  }
}

void Layout::add(Run run) {
  if (run.length == 0) return;
  if (run.stride == run.length) run.length *= std::exchange(run.rows, 1);
  if (run.rows == 1) run.stride = 0;
  run.packed = size_;
  size_ += run.length * run.rows;
  if (!runs_.empty()) {
    Run& last = runs_.back();
    if (last.rows == 1 && run.rows == 1 && run.offset == last.offset + last.length) {
      last.length += run.length;
      return;
    }
    const int64_t stride = last.rows > 1 ? last.stride : run.offset - last.offset;
    if (run.length == last.length && run.offset == last.offset + last.rows * stride &&
        (run.rows == 1 || run.stride == stride)) {
      last.stride = stride;
      last.rows += run.rows;
      return;
    }
  }
  runs_.push_back(run);
}

void Layout::finish(int64_t extent) {
  extent_ = extent;
  probes_ = probes_of(runs_);
  alignment_bits_ = extent;
  for (const Run& run : runs_) alignment_bits_ |= run.offset | run.length | run.stride;
  plane_stride_ = plane_stride_of(runs_, extent);
}

std::optional<device::Box> Layout::box(uint64_t base, int64_t count) const {
  if (!plane_stride_ || (count > 1 && extent_ != std::ssize(runs_) * *plane_stride_)) return std::nullopt;
  const Run& run = runs_.front();
  return device::Box{base + run.offset, static_cast<uint32_t>(run.length), static_cast<uint32_t>(run.rows), run.stride,
                     *plane_stride_};
}

}  // namespace gpurun::core
