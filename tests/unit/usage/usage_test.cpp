#include "inspect/statistics.h"
#include "support.h"
#include "usage/usage.h"
#include "usage/usage_collector.h"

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

TEST(Usage, AJobKeepsItsDetailsWhenItMeetsACopyThatLostThem) {
  UsageCollector collector;
  collector.add({Event::Kind::hit, "numba-1-k1", "umap", 2s, "", digest("a"), "/seed"});
  const Usage whole = collector.finish(Time{}, Time(1h), {"app.py", "node1", "7.0", {"/seed"}});
  Usage stripped = whole;
  stripped.jobs.begin()->second.identity = {};
  stripped.jobs.begin()->second.sources = {};
  for (auto [one, other] : {std::pair{whole, stripped}, {stripped, whole}}) {
    one.merge(other);
    const JobUsage job = must(Usage::decode(one.encode(), "")).jobs.begin()->second;
    EXPECT_EQ(job.identity.program, "app.py");
    EXPECT_EQ(job.sources.at("/seed").saved, 2s);
  }
}

} // namespace
} // namespace jitstash::test
