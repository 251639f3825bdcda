#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <gpurun/gpurun.hpp>
#include <thread>

namespace {

using testing::HasSubstr;

constexpr gpurun::RetryPolicy quick{.count = 3, .delay = 0, .max_delay = 0, .factor = 1, .jitter = 0};

TEST(Retry, StopsAtSuccessAtAPermanentFailureOrAtTheLimit) {
  int tries = 0;
  EXPECT_TRUE(gpurun::retry([&] { return ++tries < 4 ? GPURUN_TRY_AGAIN : GPURUN_DONE; }, quick));
  EXPECT_EQ(tries, 4);

  tries = 0;
  const auto failed = gpurun::retry([&] { return ++tries < 2 ? GPURUN_TRY_AGAIN : GPURUN_FAIL; }, quick);
  EXPECT_EQ(failed.error().status(), GPURUN_ERROR_FAILED);
  EXPECT_EQ(tries, 2);

  tries = 0;
  const auto exhausted = gpurun::retry([&] { return ++tries < 5 ? GPURUN_TRY_AGAIN : GPURUN_DONE; }, quick);
  EXPECT_EQ(exhausted.error().status(), GPURUN_ERROR_GAVE_UP);
  EXPECT_EQ(tries, 4);
  EXPECT_THROW(exhausted.value(), gpurun::Failure);
}

TEST(Retry, TheDefaultPolicyIsTheSettings) {
  EXPECT_DOUBLE_EQ(gpurun::retry_policy()->delay, 0.002);
  EXPECT_EQ(gpurun::retry_policy()->count, 10);
  int tries = 0;
  EXPECT_TRUE(gpurun::retry([&] { return ++tries < 3 ? GPURUN_TRY_AGAIN : GPURUN_DONE; }));
}

TEST(Retry, PassesOnAnException) {
  const auto throws = []() -> gpurun_attempt { throw std::out_of_range("mine"); };
  EXPECT_THROW(static_cast<void>(gpurun::retry(throws, quick)), std::out_of_range);
}

TEST(Retry, ASignalToStopEndsAnEndlessWait) {
  static volatile std::sig_atomic_t handled = 0;
  const auto before = std::signal(SIGTERM, [](int) { handled = 1; });
  int tries = 0;
  const auto operation = [&] {
    if (++tries == 2) std::raise(SIGTERM);
    return GPURUN_TRY_AGAIN;
  };
  gpurun::RetryPolicy endless = quick;
  endless.count = -1;
  EXPECT_EQ(gpurun::retry(operation, endless).error().status(), GPURUN_ERROR_STOPPED);
  EXPECT_EQ(handled, 1);
  std::signal(SIGTERM, before);
}

TEST(Errors, BadArgumentsAreNamed) {
  int value = 0;
  gpurun_guard* guard = nullptr;
  void* pointer = nullptr;
  const gpurun::RetryPolicy zeroed{};
  EXPECT_THAT(gpurun::retry([] { return GPURUN_DONE; }, zeroed).error().what(), HasSubstr("factor of 1 or more"));
  for (const gpurun_status status : {
           gpurun_get_placement(nullptr),
           gpurun_get_mpi_info(nullptr),
           gpurun_get_retry_policy(nullptr),
           gpurun_retry(&quick, nullptr, nullptr),
           gpurun_ucx_connect(&quick, nullptr, nullptr, nullptr),
           gpurun_guard_open(nullptr, 1, GPURUN_READ, &guard, &pointer),
           gpurun_guard_open(&value, -1, GPURUN_READ, &guard, &pointer),
           gpurun_guard_open(&value, sizeof value, gpurun_access{}, &guard, &pointer),
           gpurun_guard_open(&value, sizeof value, GPURUN_READ, nullptr, &pointer),
       }) {
    EXPECT_EQ(status, GPURUN_ERROR_ARGUMENT);
  }
}

TEST(Errors, QuestionsThatComeTooEarlySayWhatToCallAndEachThreadHasItsOwn) {
  EXPECT_EQ(gpurun::placement().error().status(), GPURUN_ERROR_STATE);
  std::thread([] {
    EXPECT_STREQ(gpurun_last_error(), "");
    EXPECT_EQ(gpurun::mpi_info().error().status(), GPURUN_ERROR_STATE);
    EXPECT_THAT(gpurun_last_error(), HasSubstr("MPI_Init"));
  }).join();
  EXPECT_THAT(gpurun_last_error(), HasSubstr("gpurun_bind"));
}

TEST(Guard, HostMemoryNeedsNeitherMpiNorACopy) {
  std::array<int, 4> values{};
  auto guard = gpurun::guard_overwrite(values.data(), values.size()).value();
  EXPECT_EQ(guard.data(), values.data());
  EXPECT_TRUE(guard.close());
  EXPECT_TRUE(guard.close());
  EXPECT_EQ(gpurun::guard_read<int>(nullptr, 0)->data(), nullptr);
}

}  // namespace
