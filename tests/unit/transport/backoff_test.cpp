#include "base/backoff.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <set>

namespace gpurun {
namespace {

constexpr auto last_retry = std::numeric_limits<std::uint64_t>::max();
constexpr BackoffPolicy usual{
    .count = 10, .delay = Seconds(0.1), .max_delay = Seconds(10), .factor = 2, .jitter = 0.25};

TEST(Backoff, CountsRetriesAfterTheFirstTry) {
  EXPECT_TRUE(usual.allows(10));
  EXPECT_FALSE(usual.allows(11));
  EXPECT_FALSE(BackoffPolicy{.count = 0}.allows(1));
  EXPECT_TRUE(BackoffPolicy{.count = -1}.allows(last_retry));
}

TEST(Backoff, RanksStayApartAlsoAtTheCap) {
  for (const std::uint64_t retry : {1, 50}) {
    std::set<Seconds> delays;
    for (int rank = 0; rank < 200; ++rank) delays.insert(usual.delay_before(retry, jitter_seed(rank)));
    EXPECT_EQ(delays.size(), 200U);
    EXPECT_GT(*delays.rbegin() / *delays.begin(), 1.3);
  }
}

TEST(Backoff, NoPolicyOverflowsOrLeavesItsBoundsAtAnyCount) {
  std::mt19937_64 random(4);
  const auto one_of = [&](std::initializer_list<double> values) { return values.begin()[random() % values.size()]; };
  for (int round = 0; round < 2000; ++round) {
    const BackoffPolicy policy{.count = -1,
                               .delay = Seconds(one_of({0, 1e-9, 0.1, 60, 1e308})),
                               .max_delay = Seconds(one_of({0, 0.01, 10, 1.7e308})),
                               .factor = one_of({1, 1.001, 2, 1e300}),
                               .jitter = one_of({0, 0.25, 1})};
    const std::uint64_t retry = (last_retry >> random() % 64);
    const double nominal =
        policy.delay.count() == 0
            ? 0
            : std::fmin(policy.delay.count() * std::pow(policy.factor, retry - 1.0), policy.max_delay.count());
    const double delay = policy.delay_before(retry, random()).count();
    ASSERT_GE(delay, nominal * (1 - policy.jitter));
    ASSERT_LE(delay, std::fmin(nominal * (1 + policy.jitter), policy.max_delay.count()));
  }
}

TEST(Backoff, RejectsPoliciesThatMakeNoSense) {
  EXPECT_TRUE(usual.valid());
  EXPECT_FALSE(BackoffPolicy{.delay = Seconds(-1)}.valid());
  EXPECT_FALSE(BackoffPolicy{.max_delay = Seconds(INFINITY)}.valid());
  EXPECT_FALSE(BackoffPolicy{.factor = 0.5}.valid());
  EXPECT_FALSE(BackoffPolicy{.jitter = NAN}.valid());
}

}  // namespace
}  // namespace gpurun
