#include "support.h"
#include "tier/open_tier.h"
#include "upkeep/gc.h"
#include "upkeep/promotion.h"
#include "upkeep/verification.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <unistd.h>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

class UpkeepTest : public ClusterTest {
protected:
  [[nodiscard]] std::shared_ptr<const Tier> tier_at(const std::string& path) const {
    return open_tier(path, {geteuid(), geteuid()}, faults);
  }

  Progress unseen;
};

TEST_F(UpkeepTest, VerifyFindsEachFlippedByteAndRepairKeepsTheOtherEntries) {
  seed({{"a", "first"}, {"b", std::string(300, 'b')}, {"c", ""}});
  const std::string file = temp / "exported";
  must(export_tier(faults, *tier_at(tier), file, {}, unseen));
  for (const auto& [place, pack] : {std::pair{tier, packs().at(0)}, {file, file}}) {
    const std::string sound = read_file(pack);
    for (std::size_t at = 0; at < sound.size(); ++at) {
      std::string damaged = sound;
      damaged[at] ^= 0x10;
      for (const auto& repaired : packs()) fs::remove(repaired);
      write_file(pack, damaged);
      fs::permissions(pack, fs::perms(0644));

      const Verified found = must(verify(faults, *tier_at(place), true, unseen));
      ASSERT_EQ(found.damage.size(), 1U) << at;
      EXPECT_EQ(found.damage[0].path, pack);
      const Verified after = must(verify(faults, *tier_at(place), false, unseen));
      EXPECT_TRUE(after.damage.empty()) << at;
      EXPECT_GE(after.entries, 2U) << at;
      EXPECT_EQ(after.entries, found.entries) << at;
    }
  }
}

TEST_F(UpkeepTest, APackThatChangesOwnerAfterTheListingIsNotPromoted) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give files to other users";
  seed(k_sample);
  const fs::path pack = packs().at(0);
  ASSERT_EQ(chown(pack.c_str(), 1001, 0), 0);
  faults.before(FileOperation::open, ".pack", [&] { ASSERT_EQ(chown(pack.c_str(), 1002, 0), 0); });
  EXPECT_EQ(must(promote(*tier_at(tier), *tier_at(temp / "common"), {1001}, unseen)).copied, 0U);
}

TEST_F(UpkeepTest, GcReadsEveryUsageRecord) {
  Entries entries;
  for (int i = 0; i < 300; ++i) entries.emplace(std::to_string(i), "value");
  seed(entries);
  const auto records = must(tier_at(tier)->open_own_usage({}));
  for (const auto& [key, value] : entries) {
    Usage usage;
    usage.last_use[entry_id(Process::k_namespace, key).low] = faults.now() + 1h;
    must(leave_usage(*records, usage, false));
  }
  must(collect_garbage(*tier_at(tier), {k_unlimited, Duration{}, {}}, unseen));
  EXPECT_EQ(start().find(entries), entries);
}

TEST_F(UpkeepTest, GcChangesNothingWhileAnotherTierOfThePathHangs) {
  seed(k_sample);
  FaultyFileSystem& hung = FaultyFileSystem::below(temp / "other");
  hung.hang();
  GcRequest request{0, {}, {}};
  const auto other = open_tier(temp / "other", Trust{}, hung);
  request.elsewhere = History::read({other}, true, 10ms);
  hung.resume();
  EXPECT_EQ(collect_garbage(*tier_at(tier), request, unseen).error().subject, temp / "other");
  EXPECT_EQ(start().find(k_sample), k_sample);

  request.force = true;
  EXPECT_EQ(must(collect_garbage(*tier_at(tier), request, unseen)).problems.size(), 1U);
  EXPECT_TRUE(packs().empty());
}

TEST_F(UpkeepTest, PromoteSyncsALargePackAsItGrowsAndFailsIfThatDoes) {
  seed({{"a", noise(17 * k_mib, 1)}});
  const auto to = tier_at(tier + "-common");
  faults.fail({.error = EDQUOT, .only = FileOperation::sync});
  EXPECT_TRUE(failed_as(promote(*tier_at(tier), *to, {}, unseen), ErrorKind::full));
  EXPECT_TRUE(files_in(to->path()).empty());
  faults.fail({});
  EXPECT_EQ(must(promote(*tier_at(tier), *to, {}, unseen)).copied, 1U);
  EXPECT_EQ(faults.count(FileOperation::sync), 2);
}

} // namespace
} // namespace jitstash::test
