#include "transport/retrier.hpp"

#include <gmock/gmock.h>

#include <vector>

#include "transport/messages.hpp"
#include "transport/pinning.hpp"

namespace gpurun::transport {
namespace {

using testing::DoubleEq;
using testing::Each;
using testing::Pointwise;

constexpr Call worker{Transport::ucx, "ucp_worker_create"};
constexpr int busy = -15;
constexpr int no_device = -14;

class TestClock final : public Sleeper {
 public:
  bool sleep(Seconds duration) override {
    delays.push_back(duration.count());
    return delays.size() != stop_during;
  }

  std::vector<double> delays;
  size_t stop_during = 0;
};

RetryOptions steady_options(int count) {
  RetryOptions options = retry_options(Settings().retry);
  options.policy.count = count;
  options.policy.jitter = 0;
  options.log = Settings::RetryLog::off;
  return options;
}

Attempt fails(int times, int code = busy) {
  return [=]() mutable { return times-- > 0 ? code : 0; };
}

TEST(Retrier, DoublesTheDelayUpToTheCap) {
  TestClock clock;
  EXPECT_EQ(Retrier(steady_options(Settings().retry.count)).open(worker, fails(11), clock), busy);
  EXPECT_THAT(clock.delays, Pointwise(DoubleEq(), {0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10.0, 10.0, 10.0}));
}

TEST(Retrier, AFactorOfOneIsAFixedDelay) {
  TestClock clock;
  RetryOptions options = steady_options(10);
  options.policy.delay = Seconds(10);
  options.policy.factor = 1;
  EXPECT_EQ(Retrier(options).open(worker, fails(10), clock), 0);
  EXPECT_EQ(clock.delays, std::vector<double>(10, 10.0));
}

TEST(Retrier, WithoutALimitTheDelayStaysAtTheCap) {
  TestClock clock;
  EXPECT_EQ(Retrier(steady_options(-1)).open(worker, fails(3000), clock), 0);
  ASSERT_EQ(clock.delays.size(), 3000U);
  EXPECT_THAT(std::vector(clock.delays.begin() + 7, clock.delays.end()), Each(10.0));
}

TEST(Retrier, APermanentFailureNeitherWaitsNorUsesUpRetries) {
  TestClock clock;
  Retrier retrier(steady_options(2));
  EXPECT_EQ(retrier.open(worker, fails(1, no_device), clock), no_device);
  EXPECT_TRUE(clock.delays.empty());
  EXPECT_EQ(retrier.open(worker, fails(2), clock), 0);
  EXPECT_EQ(retrier.open(worker, fails(2), clock), 0);
}

TEST(Retrier, NoOpenWaitsAfterAStop) {
  TestClock clock;
  clock.stop_during = 2;
  Retrier retrier(steady_options(-1));
  EXPECT_EQ(retrier.open(worker, fails(5), clock), busy);
  EXPECT_EQ(retrier.open(worker, fails(5), clock), busy);
  EXPECT_EQ(clock.delays.size(), 2U);
}

TEST(Retrier, NestedOpensShareOneCount) {
  TestClock clock;
  Retrier retrier(steady_options(7));
  const auto outer = [&] {
    retrier.open(worker, fails(2), clock);
    return busy;
  };
  EXPECT_EQ(retrier.open(worker, outer, clock), busy);
  EXPECT_EQ(clock.delays.size(), 7U);
}

TEST(Failures, TheDeviceDecidesWhereTheCodeIsAmbiguous) {
  const DeviceCheck present = [](Transport) { return true; };
  const DeviceCheck absent = [](Transport) { return false; };
  EXPECT_TRUE(passing_failure({Transport::psm, ""}, 21, present));
  EXPECT_FALSE(passing_failure({Transport::psm, ""}, 21, absent));
  EXPECT_TRUE(passing_failure({Transport::psm2, ""}, 23, present));
  EXPECT_FALSE(passing_failure({Transport::psm2, ""}, 23, absent));
  EXPECT_FALSE(passing_failure({Transport::psm2, ""}, 21, present));
}

TEST(Failures, Psm3ProbingForACardIsNotRetried) {
  EXPECT_TRUE(passing_failure({Transport::libfabric, "", "verbs;ofi_rxm"}, -ENOMEM));
  EXPECT_FALSE(passing_failure({Transport::libfabric, "", "psm3"}, -ENOMEM));
}

TEST(Messages, AJobOfAnySizeLogsABoundedNumberOfLines) {
  const auto lines = [](int ranks) {
    int count = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      for (std::uint64_t retry = 1; retry <= 10; ++retry) count += worth_logging(rank, retry) ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(lines(4), 40);
  EXPECT_LT(lines(1000), 250);
  EXPECT_EQ(lines(100000), lines(1000));
}

TEST(Pinning, EveryLibraryIsToldUnlessTheUserSpoke) {
  const Environment all{{"IPATH_NO_CPUAFFINITY", "1"}, {"HFI_NO_CPUAFFINITY", "1"},  {"PSM3_NO_CPUAFFINITY", "1"},
                        {"MV2_ENABLE_AFFINITY", "0"},  {"MVP_ENABLE_AFFINITY", "0"}, {"I_MPI_PIN", "0"}};
  EXPECT_EQ(no_pinning_variables({}), all);
  Environment rest = all;
  rest.erase("I_MPI_PIN");
  rest.erase("MV2_ENABLE_AFFINITY");
  EXPECT_EQ(no_pinning_variables({{"I_MPI_PIN_DOMAIN", "omp"}, {"MV2_ENABLE_AFFINITY", "1"}}), rest);
}

}  // namespace
}  // namespace gpurun::transport
