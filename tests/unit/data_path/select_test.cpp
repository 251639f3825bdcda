#include "core/select.hpp"

#include <gmock/gmock.h>

#include "device/options.hpp"

namespace gpurun::core {
namespace {

using enum Protocol;
using testing::ElementsAre;

std::vector<Protocol> tried(const std::vector<Rule>& rules, const Key& key) {
  std::vector<Protocol> protocols;
  for (const Rule& rule : rules) {
    if (rule.fits(key)) protocols.push_back(rule.protocol);
  }
  return protocols;
}

std::vector<Protocol> tried(const Settings::Buffers& settings, const Key& key) {
  return tried(message_rules(settings), key);
}

TEST(Select, EachSizeHasItsOrder) {
  const auto& defaults = device::options();
  EXPECT_EQ(tried(defaults, {2048, true, false}).front(), staged);
  EXPECT_THAT(tried(defaults, {2049, true, false}), ElementsAre(eager, staged));
  EXPECT_THAT(tried(defaults, {2049, false, false}), ElementsAre(zero_copy, bounce, eager, staged));
  EXPECT_THAT(tried(defaults, {1 << 20, true, false}), ElementsAre(zero_copy, bounce, pipelined, eager, staged));
  EXPECT_EQ(tried(defaults, {2048, false, false})[1], bounce);
  EXPECT_EQ(tried(defaults, {2048, false, false, 0, true})[1], staged);
  EXPECT_EQ(tried(defaults, {1 << 20, true, true}).front(), eager);
}

TEST(Select, OneTurnServesAWholeBurst) {
  EXPECT_EQ(tried(device::options(), {1 << 20, false, true, 2 << 20}).front(), eager);
  EXPECT_EQ(tried(device::options(), {1 << 20, false, true, 3 << 20}).front(), zero_copy);
}

TEST(Select, HostMemoryServesMoreWhereMoreTurnsWouldBeWaitedFor) {
  const auto tried_for = [](int64_t received, bool is_exchange, bool takes_turns = true) {
    return tried(collective_rules(device::options()), {8 << 20, true, takes_turns, 0, is_exchange, received});
  };
  EXPECT_EQ(tried_for(2 << 20, true).front(), eager);
  EXPECT_EQ(tried_for((2 << 20) + 1, true).front(), zero_copy);
  EXPECT_THAT(tried_for(1, true, false), ElementsAre(zero_copy, bounce, eager));
  EXPECT_THAT(tried_for(4 << 20, false), ElementsAre(zero_copy, eager, bounce, eager));
  EXPECT_THAT(tried_for((4 << 20) + 1, false), ElementsAre(zero_copy, bounce, eager));
  EXPECT_EQ(tried(device::options(), {4 << 20, true, true})[1], eager);
  EXPECT_EQ(tried(device::options(), {(4 << 20) + 1, true, true})[1], bounce);
}

TEST(Select, SettingsMoveTheThresholds) {
  Settings::Buffers settings = device::options();
  settings.staged_limit = 0;
  settings.eager_limit = 100;
  settings.shared_gpu_limit = UINT64_MAX;
  EXPECT_EQ(tried(settings, {1, true, false}).front(), eager);
  EXPECT_EQ(tried(settings, {101, true, false}).front(), zero_copy);
  EXPECT_EQ(tried(settings, {int64_t{1} << 40, true, true}).front(), eager);
}

TEST(Select, TheTableLeavesOutWhatIsOff) {
  Settings::Buffers settings = device::options();
  settings.ipc = settings.shared_memory = false;
  EXPECT_THAT(describe(message_rules(settings), settings),
              ElementsAre("staged, up to 2 KiB, in MPI_Sendrecv", "staged, up to 2 KiB", "staged"));
}

}  // namespace
}  // namespace gpurun::core
