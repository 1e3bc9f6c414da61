#include "limits_fixture.h"
#include "upkeep/verification.h"

namespace jitstash::test {
namespace {

TEST_F(LimitsTest, TheCapBites) { EXPECT_EQ(map(2 * k_headroom), MAP_FAILED); }

TEST_F(LimitsTest, AStoredKeyOverItsLimitIsDamage) {
  const auto parse = [](std::size_t size) {
    const std::string key(size, 'k');
    return Record::parse(Record::encode({"space", key, {}, {}, {}}, "").bytes(), "test");
  };
  EXPECT_TRUE(parse(k_longest_key));
  EXPECT_TRUE(failed_as(parse(k_longest_key + 1), ErrorKind::damaged));
}

TEST_F(LimitsTest, AValueThatClaimsMoreThanItHoldsIsDamage) {
  const auto value_of = [](std::string record) {
    return Record::parse(std::move(record), "test").and_then(&Record::value);
  };
  EXPECT_EQ(must(value_of(record_claiming(1))), "x");
  for (const std::uint32_t size : {2U, 1U << 30, (1U << 30) + 1, ~0U}) {
    EXPECT_TRUE(failed_as(value_of(record_claiming(size)), ErrorKind::damaged)) << size;
    std::string only_the_field = record_claiming(1);
    overwrite(only_the_field, 28, size);
    EXPECT_TRUE(failed_as(value_of(resealed(only_the_field)), ErrorKind::damaged)) << size;
  }
}

TEST_F(LimitsTest, TheValueThatCompressesBestIsNotTakenForAFalseClaim) {
  const std::string zeros(16 * k_mib, '\0');
  const Record record = Record::encode({"space", "key", {}, {}, {}}, zeros);
  EXPECT_LT(record.bytes().size(), k_kib);
  EXPECT_TRUE(must(record.value()) == zeros);
}

TEST_F(LimitsTest, AnIndexOverItsLimitIsNotRead) {
  std::string footer = Index().encode();
  overwrite(footer, 16, static_cast<std::uint32_t>(layout::k_most_entries + 1));
  EXPECT_TRUE(failed_as(Pack::open(sparse_pack({}, k_gib, footer)), ErrorKind::damaged));
  overwrite(footer, 16, static_cast<std::uint32_t>(layout::k_most_entries));
  EXPECT_TRUE(must(Pack::open(sparse_pack({}, 0, footer))).recovered()) << "more than the file has";
  EXPECT_FALSE(start().get("key"));
}

TEST_F(LimitsTest, ASlotOverTheLimitIsDamage) {
  const Index index({{id, layout::k_header_size, k_largest_record + 1}});
  EXPECT_TRUE(
      failed_as(Pack::open(sparse_pack({}, 2 * k_gib, index.encode())), ErrorKind::damaged));
}

TEST_F(LimitsTest, ASlotThatLeadsBeyondItsPackIsDamage) {
  const std::vector<Slot> slots{
      {id, layout::k_header_size, k_largest_record}, {id, k_gib, 100}, {id, k_unlimited, 100}};
  for (const Slot& slot : slots) sparse_pack({}, 0, Index({slot}).encode());
  EXPECT_FALSE(start().get("key"));
  Progress unseen;
  EXPECT_EQ(must(verify(faults, *as_tier, true, unseen)).damage.size(), slots.size());
  EXPECT_TRUE(packs().empty());
}

TEST_F(LimitsTest, AScanSkipsAFrameOverTheLimit) {
  const std::uint32_t size = k_largest_record + 1;
  File file = sparse_pack(layout::frame(layout::k_header_size, size), size, {});
  EXPECT_TRUE(must(Pack::open(std::move(file), k_unlimited)).index().slots().empty());
}

} // namespace
} // namespace jitstash::test
