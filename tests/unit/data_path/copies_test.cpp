#include "core/copies.hpp"

#include <gtest/gtest.h>

#include <random>

#include "core/fetch.hpp"
#include "device/pinned_pool.hpp"
#include "programs/buffers/gpu.hpp"

namespace gpurun::core {
namespace {

using device::PinnedPool;

Address start_of(const gpu::Memory& memory) { return reinterpret_cast<Address>(memory.data()); }

TEST(PinnedPool, StaysWithinItsLimitAndNeverRefuses) {
  constexpr size_t limit = 10 << 20;
  const gpu::Memory memory(gpu::Kind::plain, 8);
  // Like the process's own pool, it is never destroyed.
  static auto& pool = *new PinnedPool(limit);
  EXPECT_EQ(pool.pinned_bytes(), 0U);
  std::mt19937 random(1);
  std::vector<device::HostBlock> held(6);
  for (int step = 0; step < 300; ++step) {
    const size_t bytes = 1 + random() % (size_t{1} << random() % 25);
    device::HostBlock& block = held[random() % held.size()] = pool.take(bytes, *Context::owning(start_of(memory)));
    block.get()[0] = block.get()[bytes - 1] = std::byte{1};
    ASSERT_LE(pool.pinned_bytes(), limit);
  }
  held.clear();
  EXPECT_TRUE(PinnedPool::is_pinned(pool.take(limit / 4, *Context::owning(start_of(memory)))));
  EXPECT_FALSE(PinnedPool::is_pinned(pool.take(limit + 1, *Context::owning(start_of(memory)))));
}

// Odd sizes go as two copies of two rows, and many rows by kernel, through pageable memory here.
TEST(Copies, UnpackWritesTheFirstBytesAndNoOthers) {
  for (const int length : {1, 3, 16, 4097}) {
    for (const int rows : {1, 2, 3000}) {
      Layout layout;
      layout.append(Layout::of_bytes(length), 1, rows, length + 2);
      layout.finish(0);
      std::vector<uint8_t> expected(rows * (length + 2) + 1, 255);
      const gpu::Memory memory(gpu::Kind::plain, expected.size());
      memory.write(expected);
      std::vector<uint8_t> packed(std::max(1, rows * length - 1));
      for (size_t index = 0; index < packed.size(); ++index) {
        expected[1 + index / length * (length + 2) + index % length] = packed[index] = index % 251;
      }
      Copies copies;
      copies.unpack(locate(start_of(memory), 1, layout), Packed::host(packed.data()), std::ssize(packed));
      copies.wait();
      ASSERT_TRUE(memory.read<uint8_t>() == expected) << rows << " rows of " << length;
    }
  }
}

// The stand-in copies only when it is asked, so the test itself lets some bytes arrive early.
TEST(Fetch, WaitsForEveryByteWhateverItsValue) {
  const gpu::Memory memory(gpu::Kind::plain, 80);
  const gpu::Memory host(gpu::Kind::pinned, 4096);
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    std::vector<uint8_t> bytes(1 + random() % memory.size());
    std::ranges::generate(bytes, [&] { return random() % 256; });
    memory.write(bytes);
    const Region region = stretch(start_of(memory), std::ssize(bytes), Context::owning(start_of(memory)));
    const Fetch fetch(region, Packed::host(host.data()), region.bytes());
    std::copy_n(bytes.begin(), random() % bytes.size(), host.data<uint8_t>());
    fetch.wait();
    ASSERT_TRUE(host.read<uint8_t>(0, bytes.size()) == bytes) << round;
  }
}

}  // namespace
}  // namespace gpurun::core
