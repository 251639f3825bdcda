#include "plan/id_list.hpp"

#include <gtest/gtest.h>

namespace gpurun::plan {
namespace {

TEST(IdList, ReadsListsAsPeopleTypeThem) {
  for (const char* text : {"0-2,8,10", "10,8,2,1,0", " 0-2, 8 ,10,\r\n", "0-1,1-2,08,010"}) {
    EXPECT_EQ(parse_ids(text), (IdList{0, 1, 2, 8, 10})) << text;
  }
  EXPECT_EQ(parse_ids(""), IdList{});
}

TEST(IdList, RefusesWhatIsNoList) {
  for (const char* text : {"a", "-1", "3-1", "1-", "1--2", "1-2-3", "0x3", "1.5", "65536", "0-99999999999"}) {
    EXPECT_EQ(parse_ids(text), std::nullopt) << text;
  }
}

TEST(IdList, WritesRanges) {
  EXPECT_EQ(format_ids({0, 1, 2, 4, 6, 7}), "0-2,4,6-7");
  EXPECT_EQ(format_ids({}), "");
}

}  // namespace
}  // namespace gpurun::plan
