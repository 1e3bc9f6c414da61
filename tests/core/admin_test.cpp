#include "inspect/statistics.h"
#include "support.h"
#include "upkeep/eviction.h"
#include "upkeep/gc.h"
#include "upkeep/promotion.h"
#include "upkeep/verification.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <unistd.h>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

class AdminTest : public ClusterTest {
protected:
  [[nodiscard]] Tier tier_at(const std::string& path) const {
    return {faults, path, {geteuid(), geteuid()}};
  }

  Progress unseen;
};

TEST_F(AdminTest, VerifyFindsEachFlippedByteAndRepairKeepsTheOtherEntries) {
  seed({{"a", "first"}, {"b", std::string(300, 'b')}, {"c", ""}});
  const std::string file = temp / "exported";
  must(export_tier(tier_at(tier), file, {}, unseen));
  for (const auto& [place, pack] : {std::pair{tier, packs().at(0)}, {file, file}}) {
    const std::string sound = read_file(pack);
    for (std::size_t at = 0; at < sound.size(); ++at) {
      std::string damaged = sound;
      damaged[at] ^= 0x10;
      for (const auto& repaired : packs()) fs::remove(repaired);
      write_file(pack, damaged);
      fs::permissions(pack, fs::perms(0644));

      const Verified found = must(verify(tier_at(place), true, unseen));
      ASSERT_EQ(found.damage.size(), 1U) << at;
      EXPECT_EQ(found.damage[0].path, pack);
      const Verified after = must(verify(tier_at(place), false, unseen));
      EXPECT_TRUE(after.damage.empty()) << at;
      EXPECT_GE(after.entries, 2U) << at;
      EXPECT_EQ(after.entries, found.entries) << at;
    }
  }
}

TEST_F(AdminTest, APackThatChangesOwnerAfterTheListingIsNotPromoted) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give files to other users";
  seed(k_sample);
  const fs::path pack = packs().at(0);
  ASSERT_EQ(chown(pack.c_str(), 1001, 0), 0);
  faults.before(FileOperation::open, ".pack", [&] { ASSERT_EQ(chown(pack.c_str(), 1002, 0), 0); });
  EXPECT_EQ(must(promote(tier_at(tier), temp / "common", {1001}, unseen)).copied, 0U);
}

TEST_F(AdminTest, GcReadsEveryUsageRecord) {
  Entries entries;
  for (int i = 0; i < 300; ++i) entries.emplace(std::to_string(i), "value");
  seed(entries);
  const auto records = must(TierWriter::open(tier_at(tier), k_usage_directory, {}));
  for (const auto& [key, value] : entries) {
    Usage usage;
    usage.last_use[entry_id(Process::k_namespace, key).low] = faults.now() + 1h;
    must(leave_usage(records, usage, false));
  }
  must(collect_garbage(tier_at(tier), {k_unlimited, Duration{}, {}}, unseen));
  EXPECT_EQ(start().find(entries), entries);
}

TEST_F(AdminTest, GcChangesNothingWhileAnotherTierOfThePathHangs) {
  seed(k_sample);
  FaultyFileSystem& hung = FaultyFileSystem::below(temp / "other");
  hung.hang();
  GcRequest request{0, {}, {}};
  const auto other = std::make_shared<const Tier>(hung, temp / "other", Trust{});
  request.elsewhere = History::read({other}, true, 10ms);
  hung.resume();
  EXPECT_EQ(collect_garbage(tier_at(tier), request, unseen).error().subject, temp / "other");
  EXPECT_EQ(start().find(k_sample), k_sample);

  request.force = true;
  EXPECT_EQ(must(collect_garbage(tier_at(tier), request, unseen)).problems.size(), 1U);
  EXPECT_TRUE(packs().empty());
}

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

TEST(History, AFrameworkIsWhatStandsBeforeItsVersion) {
  for (const auto& [namespace_name, framework] : Entries{{"numba-0.61.2-k1", "numba"},
                                                         {"pocl-k1-0123abcd", "pocl"},
                                                         {"my-tool-k1-0123abcd", "my-tool"},
                                                         {"cupy-13.6.0-k1-0123", "cupy"},
                                                         {"jax-xla-a1b2c3d4e5f6-k1-0123", "jax"},
                                                         {"my-kernels", "my-kernels"},
                                                         {"lib-2", "lib-2"}}) {
    EXPECT_EQ(framework_of(namespace_name), framework);
  }
}

TEST(Quantities, ReadAsPeopleTypeThem) {
  for (const auto& [text, bytes] :
       std::map<std::string, std::uint64_t>{{"500M", 500 * k_mib},
                                            {" 2 GiB ", 2 * k_gib},
                                            {"1.5gb", 1'500'000'000},
                                            {"4096", 4096},
                                            {"1e3k", 1000 * k_kib},
                                            {"2Gi", 2 * k_gib},
                                            {"Unlimited", k_unlimited}}) {
    EXPECT_EQ(parse_size(text, ""), bytes) << text;
  }
  for (const char* wrong : {"", "G", "-1G", "1,5G", "5 gigs", "nan", "1e30", "1G 2G"}) {
    EXPECT_TRUE(failed_as(parse_size(wrong, ""), ErrorKind::invalid)) << wrong;
  }
  EXPECT_EQ(parse_age("30 Days", ""), Duration(720h));
  EXPECT_EQ(parse_age("1.5h", ""), Duration(90min));
  for (const char* wrong : {"30", "3m", "-1d", "1e9w"}) EXPECT_FALSE(parse_age(wrong, "")) << wrong;
}

} // namespace
} // namespace jitstash::test
