#include "inspect/statistics.h"
#include "support.h"
#include "usage/usage.h"

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

TEST(Usage, FoldingIsAUnionAndTheEncodingKeepsTheNewestJobs) {
  Usage all;
  for (int n = 1; n <= 5; ++n) {
    UsageCollector collector;
    collector.add({Event::Kind::hit, "space", "", 2s, "", digest("common")});
    collector.add({Event::Kind::compile, "space", "label", 1s, "", digest(std::to_string(n))});
    const Usage one = collector.finish(Time{}, Time(n * 1h));
    all.merge(one);
    all.merge(must(Usage::decode(one.encode(), "")));
  }
  EXPECT_EQ(Statistics::of(all).totals.saved, 10s);
  const Usage cut = must(Usage::decode(all.encode(2), ""));
  EXPECT_EQ(Statistics::of(cut).jobs.front().end, Time(4h));
  EXPECT_EQ(cut.last_use.at(digest("common").low), Time(5h));
  EXPECT_EQ(cut.last_use.at(digest("1").low), Time(1h));
}

} // namespace
} // namespace jitstash::test
