#include "pack/layout.h"
#include "pack/merge.h"
#include "support.h"

#include <rapidcheck.h>

namespace jitstash::test {
namespace {

const Entries k_varied{{"a", "first"}, {"b", std::string(400, 'x')}, {"", ""}};

Record record_of(std::string_view key, std::string_view value) {
  return Record::encode({"space", key, "label", std::chrono::seconds(2), from_nanoseconds(7)},
                        value);
}

Result<ReadErrors> merge(std::span<const Pack> inputs, PackWriter& output) {
  const auto add = [&](std::size_t, const Record& record) {
    return output.add(record).map([] { return true; });
  };
  return jitstash::merge(inputs, [](const Digest&) { return true; }, add);
}

class PackTest : public testing::Test {
protected:
  std::string build(const std::function<void(PackWriter&)>& fill) {
    const std::string path = temp / random_name();
    const File file = must(FileSystem::real().top().create(path, 0600));
    PackWriter writer(file);
    fill(writer);
    must(writer.finish());
    return read_file(path);
  }

  std::string bytes_of(const Entries& entries) {
    return build([&](PackWriter& writer) {
      for (const auto& [key, value] : entries) must(writer.add(record_of(key, value)));
    });
  }

  Result<Pack> open(std::string_view bytes, FileSystem& file_system = FileSystem::real()) {
    const std::string path = temp / random_name();
    write_file(path, bytes);
    return Pack::open(must(file_system.top().open_to_read(path)));
  }

  Entries entries_in(std::string_view bytes) {
    Entries entries;
    must(must(open(bytes)).for_each([&](const Slot&, const Record& record) {
      entries.emplace(record.info().key, must(record.value()));
    }));
    return entries;
  }

  TempDir temp;
};

TEST_F(PackTest, AnyEntriesComeBackAsTheyWent) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  const auto result = rc::detail::checkTestable(
      [&](const Entries& entries) { RC_ASSERT(entries_in(bytes_of(entries)) == entries); },
      rc::detail::TestMetadata{}, parameters);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

TEST_F(PackTest, ARecordKeepsItsDescription) {
  const Record record = must(Record::parse(record_of("key", "value").bytes(), ""));
  EXPECT_EQ(record.info().namespace_name, "space");
  EXPECT_EQ(record.info().label, "label");
  EXPECT_EQ(record.info().compile_time, std::chrono::seconds(2));
  EXPECT_EQ(record.info().created, from_nanoseconds(7));
}

TEST_F(PackTest, ValuesAreCompressedOnlyWhereItPays) {
  EXPECT_LT(record_of("k", std::string(10000, 'x')).bytes().size(), 200U);
  const std::string random = noise(10000, 1);
  EXPECT_TRUE(record_of("k", random).bytes().ends_with(random));
}

TEST_F(PackTest, AFlippedByteLosesOnlyTheEntryThatItTouches) {
  const std::string whole = bytes_of(k_varied);
  const Pack pack = must(open(whole));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    Entries expected = k_varied;
    std::erase_if(expected, [&](const auto& entry) {
      const Slot* slot = pack.index().find(entry_id("space", entry.first));
      return at >= slot->offset && at < slot->offset + slot->size;
    });
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    EXPECT_EQ(entries_in(damaged), expected) << "byte " << at;
  }
}

TEST_F(PackTest, ACutKeepsTheEntriesBeforeIt) {
  const std::string whole = bytes_of(k_varied);
  const Pack pack = must(open(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    Entries expected = k_varied;
    std::erase_if(expected, [&](const auto& entry) {
      const Slot* slot = pack.index().find(entry_id("space", entry.first));
      return slot->offset + slot->size > size;
    });
    EXPECT_EQ(entries_in(whole.substr(0, size)), expected) << "size " << size;
  }
}

TEST_F(PackTest, AScanDoesNotTakeAPackWithinAValueForEntries) {
  const std::string inner = bytes_of({{"inner", noise(2000, 2)}});
  std::string outer = bytes_of({{"outer", inner}, {"z", "last"}});
  ASSERT_NE(outer.find(inner), std::string::npos);
  outer[layout::k_header_size] ^= 1; // The first frame.
  outer.back() ^= 1;                 // The footer.
  EXPECT_EQ(entries_in(outer), (Entries{{"z", "last"}}));
}

TEST_F(PackTest, ALaterVersionIsNotDamage) {
  std::string bytes = bytes_of(k_varied);
  bytes[8] = 2;
  bytes[bytes.size() - 12] = 2;
  EXPECT_TRUE(failed_as(open(bytes), ErrorKind::newer));
}

TEST_F(PackTest, ARecordKeepsItsExtraOwnersAndLosesToOneWithNone) {
  const Record plain = record_of("key", std::string(1000, 'v'));
  const Record linked = must(Record::parse(plain.with_owners({1001, 7}).bytes(), ""));
  EXPECT_EQ(linked.owners(), (Owners{7, 1001}));
  EXPECT_EQ(must(linked.value()), must(plain.value()));
  EXPECT_GT(linked.rank(), plain.rank());
  EXPECT_EQ(linked.with_owners({}).bytes(), plain.bytes());
}

TEST_F(PackTest, AMergeKeepsEachKeysWinnerWhateverTheOrder) {
  const bool first_wins = record_of("k", "1").rank() < record_of("k", "2").rank();
  const Entries expected{{"a", "1"}, {"b", "2"}, {"k", first_wins ? "1" : "2"}};
  std::vector<Pack> inputs;
  inputs.push_back(must(open(bytes_of({{"a", "1"}, {"k", "1"}}))));
  inputs.push_back(must(open(bytes_of({{"b", "2"}, {"k", "2"}}))));
  for (int order = 0; order < 2; ++order) {
    EXPECT_EQ(entries_in(build([&](PackWriter& out) { must(merge(inputs, out)); })), expected);
    std::swap(inputs[0], inputs[1]);
  }
}

TEST_F(PackTest, AMergeReplacesADamagedWinner) {
  for (const auto& [spoilt, sound] : {std::pair{"one", "two"}, {"two", "one"}}) {
    std::string damaged = bytes_of({{"k", spoilt}});
    damaged[damaged.find(spoilt)] ^= 1;
    std::vector<Pack> inputs;
    inputs.push_back(must(open(damaged)));
    inputs.push_back(must(open(bytes_of({{"k", sound}}))));
    const std::string merged = build([&](PackWriter& out) { must(merge(inputs, out)); });
    EXPECT_EQ(entries_in(merged), (Entries{{"k", sound}}));
  }
}

TEST_F(PackTest, AnInputThatCannotBeReadIsNotComplete) {
  auto& faults = FaultyFileSystem::below(temp / "");
  std::vector<Pack> inputs;
  inputs.push_back(must(open(bytes_of({{"a", "1"}}), faults)));
  inputs.push_back(must(open(bytes_of({{"b", "2"}}))));
  faults.fail({.step = -1, .error = ESTALE, .after_effect = false, .only = {}});
  build([&](PackWriter& out) {
    const ReadErrors errors = must(merge(inputs, out));
    EXPECT_TRUE(errors.at(0));
    EXPECT_FALSE(errors.at(1));
  });
}

TEST(ChooseMerge, KeepsFewPacksAndRewritesEachByteFewTimes) {
  std::vector<std::uint64_t> sizes;
  std::uint64_t rewritten = 0;
  constexpr int k_jobs = 200;
  for (int job = 0; job < k_jobs; ++job) {
    sizes.push_back(k_kib);
    std::uint64_t merged = 0;
    for (const std::size_t chosen : choose_merge(sizes)) merged += std::exchange(sizes[chosen], 0);
    sizes.push_back(merged);
    std::erase(sizes, 0);
    rewritten += merged;
    ASSERT_LE(sizes.size(), 8U);
  }
  EXPECT_LE(rewritten, 3 * k_kib * k_jobs);
}

TEST(ChooseMerge, LeavesPacksThatAreTooLarge) {
  EXPECT_TRUE(choose_merge(std::vector<std::uint64_t>(12, 40 * k_mib)).empty());
}

TEST(Index, FindsEachIdAndNoOtherHoweverTheIdsAreSpread) {
  for (const std::uint64_t mask : {~0ULL, 0xFFULL, 0xC000000000000000ULL}) {
    const auto id_of = [mask](std::uint64_t number) {
      return Digest{digest(std::to_string(number)).high & mask, number};
    };
    for (const std::uint64_t count : {0U, 1U, 5U, 17U, 1000U}) {
      std::vector<Slot> slots(count);
      for (std::uint64_t number = 0; number < count; ++number) slots[number].id = id_of(number);
      const Index index(std::move(slots));
      for (std::uint64_t number = 0; number < count + 50; ++number) {
        const Slot* slot = index.find(id_of(number));
        ASSERT_EQ(slot != nullptr, number < count);
        ASSERT_TRUE(slot == nullptr || slot->id == id_of(number));
      }
    }
  }
}

} // namespace
} // namespace jitstash::test
