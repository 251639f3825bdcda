#include "core/layout.hpp"

#include <gtest/gtest.h>

#include <random>

#include "device/kernels.hpp"

namespace gpurun::core {
namespace {

/// A layout, and the offset of each of its bytes in the order of sending.
struct Drawn {
  Layout layout;
  std::vector<int64_t> offsets;
};

Drawn draw(std::mt19937& random, int depth) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Drawn drawn;
  if (depth == 0) {
    drawn.layout = Layout::of_bytes(1 << below(4));
    for (int64_t offset = 0; offset < drawn.layout.size(); ++offset) drawn.offsets.push_back(offset);
    return drawn;
  }
  for (int parts = 1 + below(3); parts > 0; --parts) {
    const Drawn part = draw(random, depth - 1);
    const int64_t offset = below(3) == 0 && !drawn.offsets.empty() ? drawn.offsets.back() + 1 : 4 * (below(40) - 20);
    const int64_t stride = below(2) == 0 ? part.layout.extent() : 4 * (below(20) - 10);
    const int count = 1 + below(4);
    drawn.layout.append(part.layout, offset, count, stride);
    for (int copy = 0; copy < count; ++copy) {
      for (const int64_t byte : part.offsets) drawn.offsets.push_back(offset + copy * stride + byte);
    }
  }
  drawn.layout.finish(below(2) == 0 ? drawn.layout.size() : 4 * (below(100) - 20));
  return drawn;
}

int64_t expected_offset(const Drawn& drawn, int64_t position) {
  return position / drawn.layout.size() * drawn.layout.extent() + drawn.offsets[position % drawn.layout.size()];
}

TEST(Layout, StripsCoverEachPackedByteOnceAndInItsPlace) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const Drawn drawn = draw(random, static_cast<int>(seed % 4));
    ASSERT_EQ(drawn.layout.size(), std::ssize(drawn.offsets)) << seed;
    const auto bytes = static_cast<int64_t>(random() % (5 * drawn.layout.size()));
    const auto first = static_cast<int64_t>(seed % 3 == 0 ? 0 : random() % (3 * drawn.layout.size()));
    std::vector<int> visits(bytes);
    drawn.layout.for_each_strip(first, bytes, [&](const Strip& strip) {
      for (int64_t index = 0; index < strip.rows * strip.length; ++index) {
        const int64_t row = index / strip.length;
        const int64_t position = strip.packed_offset + row * strip.packed_stride + index % strip.length;
        ++visits.at(position);
        ASSERT_EQ(strip.spread_offset + row * strip.spread_stride + index % strip.length,
                  expected_offset(drawn, first + position))
            << seed;
      }
    });
    ASSERT_EQ(visits, std::vector(bytes, 1)) << seed;
  }
}

TEST(Layout, BoundsAreThoseOfItsBytes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Drawn drawn = draw(random, 2);
    std::vector<int64_t> offsets;
    for (int64_t position = 0; position < 3 * drawn.layout.size(); ++position)
      offsets.push_back(expected_offset(drawn, position));
    ASSERT_EQ(drawn.layout.low(3), std::ranges::min(offsets)) << seed;
    ASSERT_EQ(drawn.layout.high(3), std::ranges::max(offsets) + 1) << seed;
  }
}

TEST(Layout, ThePackKernelFindsTheSameBytes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Drawn drawn = draw(random, 2);
    const Layout& layout = drawn.layout;
    device::PackJob job{.base = 1 << 20, .element_size = layout.size(), .element_extent = layout.extent()};
    job.run_count = std::ssize(layout.runs());
    job.run_table = reinterpret_cast<uint64_t>(layout.runs().data());
    job.unit = device::widest_unit(layout.alignment_bits());
    std::copy_n(layout.runs().begin(), std::min<int64_t>(job.run_count, device::PackJob::inline_runs), job.runs);
    for (int64_t index = 0; index < 2 * layout.size() / job.unit; ++index) {
      device::Vector<uint64_t, 2> scratch{};
      uint64_t spread = 0;
      auto at = [&](uint64_t address, size_t) -> void* {
        if (address == job.run_table) return reinterpret_cast<void*>(address);
        spread = std::max(spread, address);
        return &scratch;
      };
      device::pack_one(job, index, at);
      ASSERT_EQ(spread, job.base + expected_offset(drawn, index * job.unit)) << seed;
    }
  }
}

TEST(Layout, TheBoxKernelFindsTheSameBytes) {
  int with_several_runs = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const Drawn drawn = draw(random, 1 + static_cast<int>(seed % 2));
    const int64_t count = 1 + seed % 3;
    constexpr uint64_t base = 1 << 20;
    const auto box = drawn.layout.box(base, count);
    if (!box) continue;
    with_several_runs += static_cast<int>(drawn.layout.runs().size() > 1);
    for (uint32_t position = 0; position < count * drawn.layout.size(); ++position) {
      uint8_t scratch = 0;
      uint64_t spread = 0;
      auto at = [&](uint64_t address, size_t) -> void* {
        spread = std::max(spread, address);
        return &scratch;
      };
      device::copy_one(device::BoxJob::Copy{.box = *box, .unit = 1}, position, at);
      ASSERT_EQ(spread, base + expected_offset(drawn, position)) << seed;
    }
  }
  EXPECT_GT(with_several_runs, 10);
}

TEST(Layout, AColumnIsOneRunHoweverLong) {
  Layout column;
  column.append(Layout::of_bytes(8), 0, 1'000'000'000, 8000);
  EXPECT_EQ(column.runs().size(), 1U);
}

}  // namespace
}  // namespace gpurun::core
