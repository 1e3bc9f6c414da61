#include "fault_walk.h"
#include "upkeep/promotion.h"

namespace jitstash::test {
namespace {

TEST_P(ReaderWalk, ALookupInCopiedPacksIsRightOrAMiss) {
  for (const auto& key : published) add_pack(tier, {key});
  settings.share = ShareMode::read;
  walk_a_lookup();
}

TEST_P(ReaderWalk, ALookupByRangeInAnExportedFileIsRightOrAMiss) {
  add_pack(tier, published);
  settings.tiers = {shared + "/exported"};
  must(export_tier(disk, *tier_at(tier), settings.tiers.front(), {}, unseen));
  settings.local_max_size = 0;
  settings.share = ShareMode::read;
  walk_a_lookup();
}

TEST_P(NodeWalk, AJobIsRightAndTheNextOneIsUnharmed) {
  add_pack(tier, {"a"});
  walk(
      local, [&] { run_job(published); },
      [&] {
        EXPECT_TRUE(held(tier).contains("a"));
        EXPECT_TRUE(run_job(published).contains("a"));
        EXPECT_EQ(held(tier), published);
      });
}

} // namespace
} // namespace jitstash::test
