#include "config/document.hpp"

#include <gmock/gmock.h>

#include <random>

#include "refusal.hpp"

namespace gpurun::config {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string contents(std::string_view text) {
  std::string all;
  for (const Block& block : parse_document(text, "f", Author::site).blocks) {
    for (const auto& list : {block.settings, block.env}) {
      for (const Assignment& each : list) all += each.name + "=" + each.text + ";";
    }
  }
  return all;
}

TEST(Document, EveryWayOfWritingAKeyIsTheSame) {
  for (const char* text :
       {"[retry]\ndelay = 10\n", "retry.delay = '10s'", "retry = {delay = 10.0}", "\"retry.delay\" = 1_0.0",
        "\xEF\xBB\xBFretry.delay = 10.0\r\n", "\t[ retry ] # é\r\ndelay=10"}) {
    EXPECT_EQ(contents(text), "retry.delay=10;") << text;
  }
}

TEST(Document, Lists) {
  EXPECT_EQ(contents("launch.args = ['--mca', 'a b', 1]"), "launch.args=--mca 'a b' 1;");
  EXPECT_EQ(contents("launch.args = \"--mca 'a b' 1\""), "launch.args=--mca 'a b' 1;");
  EXPECT_EQ(contents("place.reserve_cpus = [0, 1, '4-5']"), "place.reserve_cpus=0-1,4-5;");
}

TEST(Document, AVariableKeepsTheDigitsThatWereWritten) {
  EXPECT_EQ(contents("env = {A = 'é', B = 12.10, C = 4, D = true}"), "A=é;B=12.10;C=4;D=true;");
}

TEST(Document, AFaultIsNamedWithItsLineAndFix) {
  const std::vector<std::array<std::string, 3>> cases{
      {"[retry]\ncuont = 3", "f:2: unknown key", "retry.count?"},
      {"\n[retyr]\ncount = 3", "f:2: unknown table", "[retry], for retry.count"},
      {"[retyr]", "f:1: unknown table", "[retry]"},
      {"[place]\n\ncount = 3", "f:3: unknown key", "retry.count?"},
      {"pool-limit = 3", "f:1: unknown key", "buffers.pool_limit?"},
      {"buffers = 'staged'", "f:1: unknown key", "buffers.mode?"},
      {"[[retry]]\ncount = 3", "f:1: unknown key", "single brackets"},
      {"[retry]\ncount = 'many'", "f:2: \"many\"", "whole number"},
      {"[retry]\ncount = [1]", "f:2: retry.count has a value of the wrong type", "whole number"},
      {"[retry]\ndelay = 00:00:10", "f:2: retry.delay has a value of the wrong type", "10s"},
      {"[retry]\njitter = 7", "f:2: \"7\" is out of range", "0 to 1"},
      {"[retry]\njitter = nan", "f:2: \"nan\"", "0 to 1"},
      {"launch.launcher = 5", "f:1: launch.launcher has a value of the wrong type", "name or path"},
      {"[buffers]\nmode = staged", "f:2: \"mode = staged\" is not valid TOML", "quotes"},
      {"[retry]\ncount = 1\ncount = 2", "f:3:", "once"},
      {"[retry\ncount = 1", "f:1:", "brackets"},
      {"retry.count\u00A0= 1", "f:1:", "no-break space"},
      {"[retry]\rcount = 1\r", "f:1:", "line ends"},
      {"# caf\xE9\n", "f:1:", "UTF-8"},
      {std::string("\xFF\xFE[\0r\0", 6), "f:1:", "UTF-16"},
      {"[retry]\nlocked = ['retry.count']", "f:2:", "above its first [table]"},
      {"[env]\nlocked = ['retry.count']", "f:2:", "above its first [table]"},
      {"locked = ['place.bnd']", "f:1:", "place.bind?"},
      {"match.app = 'a'", "f:1:", "[profile.NAME]"},
      {"[profile]\nx = 1", "f:2:", "[profile.NAME]"},
      {"[profile.a]\nmatch.hots = 'x'", "f:2:", "match.host?"},
      {"[profile.a]\nmatch.app = []", "f:2:", "glob"},
      {"[profile.never]\nmatch.app = 'x'\nplace.bind = 'nera'", "f:3:", "\"near\"?"},
      {"[env]\n'A;B' = 'x'", "f:2:", "letters, digits"},
      {"[env]\nA = \"\\u0000\"", "f:2:", "null"},
      {"[env]\nGPURUN_RETRY_COUNT = 1", "f:2:", "count under [retry]"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(refusal([&] { contents(each[0]); }), AllOf(StartsWith(each[1]), HasSubstr(each[2]))) << each[0];
  }
}

TEST(Document, OnlyASiteLocks) {
  EXPECT_THAT(refusal([] { parse_document("locked = ['place.bind']", "f", Author::user); }), HasSubstr("only a site"));
}

TEST(Document, DeepNestingIsRefusedWithoutExhaustingTheStack) {
  std::string dotted = "a";
  for (int depth = 0; depth < 200000; ++depth) dotted += ".a";
  for (const std::string& text : {dotted + " = 1", "[" + dotted + "]", "a = " + std::string(200000, '[')}) {
    EXPECT_THAT(refusal([&] { contents(text); }), StartsWith("f:1: "));
  }
}

TEST(Document, ADamagedFileIsReadOrRefusedWithItsPlace) {
  const std::string clean =
      "locked = [\"place.bind\"]\n[retry]\ndelay = 1.5 # s\n[env]\nA = 'b'\n[profile.p]\nmatch = {app = [\"x\"]}\n";
  const Words damage{"[",  "]",  "{", "}", "\"",   "'", "=",      ".", "\n",
                     "\r", "\\", "#", ",", "\xFF", "“", "\u00A0", "-", "1:"};
  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    std::string text = clean;
    for (auto count = 1 + random() % 3; count > 0; --count) {
      const auto place = random() % text.size();
      const auto length = random() % 3;
      text.replace(place, length, damage[random() % damage.size()]);
    }
    if (random() % 4 == 0) text.resize(random() % text.size());
    EXPECT_THAT(refusal([&] { contents(text); }), testing::AnyOf("accepted", testing::ContainsRegex("^f:[1-9]")))
        << text;
  }
}

}  // namespace
}  // namespace gpurun::config
