#include "base/wrap.hpp"

#include <gtest/gtest.h>

namespace gpurun {

using Lines = std::vector<std::string>;

TEST(Wrap, AWordThatFitsALineStaysWhole) {
  EXPECT_EQ(wrapped("one two 0,2,4", 7), (Lines{"one two", "0,2,4"}));
  EXPECT_EQ(wrapped(" \n", 7), Lines{});
}

TEST(Wrap, ALongerWordBreaksOnlyAfterCommas) {
  EXPECT_EQ(wrapped("on 0,2,4-6,8,10 ok", 7), (Lines{"on", "0,2,", "4-6,8,", "10 ok"}));
  EXPECT_EQ(wrapped("in /a/long/path ok", 7), (Lines{"in", "/a/long/path", "ok"}));
}

}  // namespace gpurun
