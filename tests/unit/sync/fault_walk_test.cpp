#include "fault_walk.h"

namespace jitstash::test {
namespace {

TEST_P(TierWalk, APublishLeavesAWholePackOrNoneAndTheNextJobMakesItGood) {
  walk(
      shared, [&] { run_job(published); },
      [&] {
        const Keys first = held(tier);
        EXPECT_TRUE(first.empty() || first == published);
        EXPECT_EQ(run_job(published), published);
        expect_no_leftovers_after_gc(tier);
        EXPECT_EQ(held(tier), published);
      });
}

} // namespace
} // namespace jitstash::test
