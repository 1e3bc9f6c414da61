#include "fault_walk.h"
#include "upkeep/clear.h"
#include "upkeep/eviction.h"
#include "upkeep/promotion.h"
#include "upkeep/verification.h"

#include <fmt/format.h>

namespace jitstash::test {
namespace {

TEST_P(TierWalk, GcLosesOnlyWhatItWasAskedToEvict) {
  add_pack(tier, {"old", "old but used", "used elsewhere"}, 100h);
  add_pack(tier, {"a", "b"});
  write_file(add_pack(tier, {"b"}).replace_extension(k_unfinished_suffix), "");
  note_use(tier, "old but used");
  const std::string other = shared + "/other";
  note_use(other, "used elsewhere");
  const Keys staying = published | Keys{"old but used", "used elsewhere"};

  bool succeeded = false;
  const auto gc = [&] {
    GcRequest request{k_unlimited, 10h, {}};
    request.elsewhere = History::read({tier_at(other)}, true, 60s);
    const auto outcome = collect_garbage(*tier_at(tier), request, unseen);
    succeeded = outcome && outcome->problems.empty();
  };
  walk(shared, gc, [&] {
    const Keys left = held(tier);
    EXPECT_TRUE(includes(left, staying));
    EXPECT_TRUE(left == staying || !succeeded);
    if (GetParam().kind == Fault::Kind::crash && left == staying) {
      EXPECT_TRUE(fs::exists(fmt::format("{}/v1/{}/.usage/horizon", tier, geteuid())));
    }
    expect_no_leftovers_after_gc(tier);
  });
  EXPECT_TRUE(succeeded);
  EXPECT_EQ(held(tier), staying);
}

TEST_P(TierWalk, AJobEvictsOnlyWhatWasUsedLeastRecently) {
  Keys old;
  for (int i = 0; i < 4; ++i) old.insert(std::string(400, 'o') + std::to_string(i));
  const auto size = fs::file_size(add_pack(tier, old | Keys{"old but used"}, 100h));
  add_pack(tier, published);
  note_use(tier, "old but used");
  const Keys staying = published | Keys{"old but used"};
  const auto evict = [&] {
    best_effort(keep_within(*tier_at(tier), size, {}, disk.now(), 1h, deadline_in(60s)));
  };
  walk(shared, evict, [&] { EXPECT_TRUE(includes(held(tier), staying)); });
  EXPECT_FALSE(includes(held(tier), old));
}

TEST_P(ClockWalk, GcOnANodeThatIsAheadLeavesLiveUnfinishedFilesAndNewEntries) {
  add_pack(tier, {"old"}, 100h);
  const fs::path unfinished = add_pack(tier, published).replace_extension(k_unfinished_suffix);
  write_file(unfinished, "");
  note_use(tier, "a");
  disk.skew_clock(50h);
  walk(
      shared, [&] { best_effort(collect_garbage(*tier_at(tier), {k_unlimited, 10h, 1h}, unseen)); },
      [&] {
        EXPECT_TRUE(fs::exists(unfinished));
        EXPECT_TRUE(includes(held(tier), published));
      });
  EXPECT_EQ(held(tier), published);
}

TEST_P(ClockWalk, WhatANodeThatIsBehindHasJustUsedStays) {
  add_pack(tier, published | Keys{"old"}, 100h);
  disk.skew_clock(-50h);
  for (const auto& key : published) note_use(tier, key);
  disk.skew_clock({});
  walk(
      shared, [&] { best_effort(collect_garbage(*tier_at(tier), {k_unlimited, 10h, 1h}, unseen)); },
      [&] { EXPECT_TRUE(includes(held(tier), published)); });
  EXPECT_EQ(held(tier), published);
}

TEST_P(TierWalk, ClearingLosesNothingElseAndIsNotedIfItSaysSo) {
  add_pack(tier, published | Keys{"bad"});
  add_pack(tier, {"a", "bad"});
  const Selection bad{{}, entry_id(Process::k_namespace, "bad").short_hex()};
  bool succeeded = false;
  const auto work = [&] {
    const auto outcome = clear_own(*tier_at(tier), {bad, false, WritePolicy::named(), 1s}, unseen);
    succeeded = outcome && outcome->problems.empty();
  };
  walk(shared, work, [&] {
    const Keys left = held(tier);
    EXPECT_TRUE(includes(left, published));
    EXPECT_TRUE(!succeeded ||
                (left == published && must(read_clearings(*tier_at(tier))).size() == 1));
  });
  EXPECT_TRUE(succeeded);
}

TEST_P(TierWalk, APromotionLosesNothingAndIsWholeIfItSaysSo) {
  const std::string to = shared + "/promoted";
  add_pack(tier, published);
  add_pack(to, {"a", "earlier"});
  const Keys all = published | Keys{"earlier"};
  bool succeeded = false;
  const auto work = [&] {
    const auto outcome = promote(*tier_at(tier), *tier_at(to), {}, unseen);
    succeeded = outcome && outcome->problems.empty();
  };
  walk(shared, work, [&] {
    EXPECT_EQ(held(tier), published);
    const Keys there = held(to);
    EXPECT_TRUE(includes(there, {"a", "earlier"}));
    EXPECT_TRUE(there == all || !succeeded);
    EXPECT_TRUE(there == all || !fs::exists(fs::path(to) / k_promoted_marker));
    if (there != all) work();
    expect_no_leftovers_after_gc(to);
    EXPECT_EQ(held(to), all) << "after a second try";
  });
  EXPECT_TRUE(succeeded);
}

TEST_P(TierWalk, AnExportReplacesTheEarlierOneOnlyByAWholeOne) {
  const std::string file = shared + "/exported";
  const auto work = [&] { best_effort(export_tier(disk, *tier_at(tier), file, {}, unseen)); };
  add_pack(tier, {"a"});
  work();
  add_pack(tier, {"b"});
  walk(shared, work, [&] {
    const Keys there = held(file);
    EXPECT_TRUE(there == Keys{"a"} || there == published);
  });
  EXPECT_EQ(held(file), published);
}

TEST_P(TierWalk, ARepairKeepsEverySoundEntry) {
  const fs::path pack = add_pack(tier, published);
  fs::resize_file(pack, fs::file_size(pack) - 1);
  walk(
      shared, [&] { best_effort(verify(disk, *tier_at(tier), true, unseen)); },
      [&] { EXPECT_EQ(held(tier, 1), published); });
  EXPECT_EQ(held(tier), published);
}

} // namespace
} // namespace jitstash::test
