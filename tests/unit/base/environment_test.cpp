#include "base/environment.hpp"

#include <gtest/gtest.h>

namespace gpurun {

TEST(Environment, ANumberMustFillItsText) {
  EXPECT_EQ(parse_number<int>("-12"), -12);
  EXPECT_EQ(parse_number<int>("12x"), std::nullopt);
  EXPECT_EQ(parse_number<int>(""), std::nullopt);
  EXPECT_EQ(parse_number<int>("99999999999"), std::nullopt);
}

TEST(Environment, AValueMayHoldAnEqualsSign) {
  setenv("GPURUN_TEST_VALUE", "a=b", 1);
  EXPECT_EQ(variable(current_environment(), "GPURUN_TEST_VALUE"), "a=b");
}

}  // namespace gpurun
