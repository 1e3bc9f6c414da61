// These tests say what every kind of tier must do. A new kind adds a TierKind at the end.

#include "support.h"
#include "tier/bundle_file.h"
#include "tier/open_tier.h"
#include "tier/posix/directory_tier.h"
#include "tier/posix/exported_tier.h"
#include "tier/rewrite.h"

#include <unistd.h>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using Records = std::vector<Record>;

/// Says how to open one kind of tier, and how to get entries into it.
struct TierKind {
  const char* name;
  std::shared_ptr<const Tier> (*open)(const std::string& location, const Trust&, FileSystem&);
  /// Makes a missing tier hold the records.
  void (*fill)(const Tier& tier, const Records& records);
  TierDescription::Kind described_as;
  bool is_writable;
};

std::ostream& operator<<(std::ostream& out, const TierKind& kind) { return out << kind.name; }

template <class Kind>
std::shared_ptr<const Tier> open_as(const std::string& location, const Trust& trust,
                                    FileSystem& file_system) {
  return std::make_shared<const Kind>(file_system, location, trust);
}

void fill_by_writing(const Tier& tier, const Records& records) {
  for (const Record& record : records) {
    const auto writer = must(tier.open_writer(record.info().namespace_name, {}));
    must(writer->store(random_name(), [&](PackWriter& pack) { return pack.add(record); }));
  }
}

void fill_by_exporting(const Tier& tier, const Records& records) {
  must(write_bundle(FileSystem::real(), tier.path(), 0644, [&](BundleWriter& bundle) {
    for (const Record& record : records) must(bundle.add(record));
    return true;
  }));
}

Record entry(std::string_view namespace_name, std::string_view key, const Owners& owners = {}) {
  return Record::encode({namespace_name, key, {}, {}, {}}, "value of " + std::string(key), owners);
}

class TierContract : public testing::TestWithParam<TierKind> {
protected:
  void fill(const Records& records) const { GetParam().fill(*tier, records); }

  /// Returns what a reader gets from the packs that are listed for the namespace.
  [[nodiscard]] Entries entries_in(std::string_view namespace_name) const {
    Entries entries;
    for (const PackRef& ref : must(tier->list(namespace_name)).packs) {
      must(must(open_pack(*tier, ref)).for_each([&](const Slot&, const Record& record) {
        if (record.info().namespace_name != namespace_name) return;
        entries.emplace(record.info().key, must(record.value()));
      }));
    }
    return entries;
  }

  [[nodiscard]] PackRef first_pack() const { return must(tier->list({})).packs.at(0); }
  [[nodiscard]] fs::path file_of(const PackRef& pack) const {
    return must(tier->open(pack))->path();
  }

  TempDir temp;
  std::string location = temp / "tier";
  FaultyFileSystem& faults = FaultyFileSystem::below(location);
  std::shared_ptr<const Tier> tier = GetParam().open(location, {geteuid(), geteuid()}, faults);
};

TEST_P(TierContract, OpeningItTouchesNoStorage) {
  EXPECT_EQ(tier->trusting_all()->path(), location);
  EXPECT_EQ(faults.steps(), 0);
}

TEST_P(TierContract, AMissingOneIsEmptyAndReadingDoesNotMakeIt) {
  const Listing listing = must(tier->list({}));
  EXPECT_TRUE(listing.packs.empty() && listing.skipped.empty());
  EXPECT_EQ(must(tier->describe()).kind, TierDescription::Kind::missing);
  EXPECT_TRUE(must(tier->list_users()).empty());
  EXPECT_TRUE(failed_as(tier->open_usage_of(geteuid()), ErrorKind::missing));
  EXPECT_TRUE(tier->list_leftovers().empty());
  EXPECT_FALSE(fs::exists(location));
}

TEST_P(TierContract, ItGivesEachNamespacesEntriesBack) {
  fill({entry("one", "a"), entry("one", "b"), entry(".odd/name", "c")});
  EXPECT_EQ(entries_in("one"), (Entries{{"a", "value of a"}, {"b", "value of b"}}));
  EXPECT_EQ(entries_in(".odd/name"), (Entries{{"c", "value of c"}}));
  EXPECT_TRUE(entries_in("other").empty());
  EXPECT_EQ(must(tier->describe()).kind, GetParam().described_as);
  EXPECT_TRUE(tier->check_is_tier());
}

TEST_P(TierContract, ASourceHasTheListedSizeAndNoMore) {
  fill({entry("one", "a")});
  const PackRef pack = first_pack();
  const auto source = must(tier->open(pack));
  EXPECT_EQ(source->size(), pack.size);
  EXPECT_EQ(source->read(0, 8), "JITSTASH");
  EXPECT_FALSE(source->read(pack.size - 1, 2));
  EXPECT_EQ(first_pack().version(), pack.version());
}

TEST_P(TierContract, FurtherReadsOfAPackCostNoMetadataOperation) {
  fill({entry("one", "a")});
  const PackRef pack = first_pack();
  const Slot slot = *must(open_pack(*tier, pack)).index().find(entry_id("one", "a"));
  EXPECT_EQ(must(read_record(*must(tier->keep_open(pack, location)), slot)).value(), "value of a");
  faults.fail({});
  EXPECT_EQ(must(read_record(*must(tier->keep_open(pack, location)), slot)).value(), "value of a");
  EXPECT_EQ(faults.steps(), faults.count(FileOperation::read));
}

TEST_P(TierContract, APackThatHasGoneSinceTheListingIsARace) {
  fill({entry("one", "a")});
  const PackRef pack = first_pack();
  fs::remove_all(location);
  EXPECT_TRUE(failed_as(tier->open(pack), &Error::is_race));
  fill({entry("one", "a longer key")});
  EXPECT_TRUE(failed_as(tier->open(pack), &Error::is_race));
}

TEST_P(TierContract, APackThatOthersCanWriteIsNeitherOpenedNorListed) {
  fill({entry("one", "a")});
  const PackRef pack = first_pack();
  fs::permissions(file_of(pack), fs::perms::all);
  EXPECT_TRUE(failed_as(tier->open(pack), ErrorKind::untrusted));
  const Listing listing = must(tier->list("one"));
  EXPECT_TRUE(listing.packs.empty());
  EXPECT_EQ(listing.skipped.at(0).kind, ErrorKind::untrusted);
  EXPECT_TRUE(tier->may_hide_entries_of({geteuid()}, listing.skipped.at(0)));
}

TEST_P(TierContract, AnotherUsersPackNeedsAWiderTrust) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give files to other users";
  constexpr uid_t k_owner = 4242;
  fill({entry("one", "a")});
  ASSERT_EQ(chown(file_of(first_pack()).c_str(), k_owner, k_owner), 0);
  EXPECT_TRUE(entries_in("one").empty());
  EXPECT_EQ(must(tier->trusting_all()->list("one")).packs.size(), 1U);

  tier = GetParam().open(location, {0, 0, {false, {k_owner}, {}, {}}}, faults);
  EXPECT_EQ(entries_in("one").size(), 1U);
  EXPECT_EQ(tier->admit(first_pack(), entry("one", "a")), Owners{k_owner});
  EXPECT_FALSE(tier->is_own(first_pack()));
}

TEST_P(TierContract, ARecordWithAnUntrustedExtraOwnerIsNotAdmitted) {
  fill({entry("one", "a")});
  EXPECT_EQ(tier->admit(first_pack(), entry("one", "a")), Owners{});
  EXPECT_FALSE(tier->admit(first_pack(), entry("one", "a", {geteuid() + 4242})));
}

TEST_P(TierContract, AFailedListingIsNeverTakenForAnEmptyOne) {
  fill({entry("one", "a")});
  faults.fail({});
  must(tier->list("one"));
  const int steps = faults.steps();
  for (int step = 0; step < steps; ++step) {
    faults.fail({.step = step, .error = EIO, .only = {}});
    const auto listing = tier->list("one");
    EXPECT_TRUE(!listing || !listing->skipped.empty() || listing->packs.size() == 1) << step;
  }
}

TEST_P(TierContract, ItTakesEveryWriteOrRefusesEveryWrite) {
  fill({entry("one", "a")});
  const auto expect_done_or_refused = [](const auto& result) {
    EXPECT_TRUE(GetParam().is_writable ? result.has_value()
                                       : failed_as(result, &Error::is_refusal));
  };
  expect_done_or_refused(tier->try_writing({}));
  expect_done_or_refused(tier->open_writer("one", {}));
  expect_done_or_refused(tier->open_own_usage({}));
  expect_done_or_refused(tier->mark_promoted());
  EXPECT_EQ(tier->is_own(first_pack()), GetParam().is_writable);
  EXPECT_EQ(must(tier->list_own()).packs.size(), GetParam().is_writable ? 1U : 0U);
  EXPECT_EQ(entries_in("one").size(), 1U);
}

using WritableTierContract = TierContract;

TEST_P(WritableTierContract, APackIsSeenOnlyOnceItIsCommitted) {
  const auto writer = must(tier->open_writer("one", {}));
  const auto sink = must(writer->begin(random_name()));
  PackWriter pack(*sink);
  must(pack.add(entry("one", "a")));
  must(pack.finish());
  EXPECT_TRUE(entries_in("one").empty());
  EXPECT_EQ(must(writer->list()).leftovers.size(), 1U);

  const PackRef committed = must(sink->commit());
  EXPECT_EQ(committed.namespace_name(), "one");
  EXPECT_EQ(first_pack(), committed);
  EXPECT_EQ(must(writer->list()).packs, std::vector{committed});
  must(writer->remove(committed));
  EXPECT_TRUE(entries_in("one").empty());
}

TEST_P(WritableTierContract, ANameHasOneWriterAndAnAbandonedPackFreesIt) {
  const auto writer = must(tier->open_writer("one", {}));
  const std::string name = random_name();
  auto first = must(writer->begin(name));
  EXPECT_FALSE(must(writer->begin(name)));
  first.reset();
  EXPECT_TRUE(must(writer->list()).leftovers.empty());
  EXPECT_TRUE(must(writer->store(name, [](PackWriter&) { return Result<void>(); })));
  EXPECT_FALSE(must(writer->begin(name)));
}

TEST_P(WritableTierContract, AWriterOpensNoPackThatOthersCanWrite) {
  fill({entry("one", "a")});
  const PackRef pack = first_pack();
  const auto writer = must(tier->open_writer("one", {}));
  EXPECT_TRUE(writer->open(pack));
  fs::permissions(file_of(pack), fs::perms::all);
  EXPECT_TRUE(failed_as(writer->open(pack), ErrorKind::untrusted));
  EXPECT_TRUE(must(writer->list()).packs.empty());
}

TEST_P(WritableTierContract, AClaimHoldsUntilItIsReleasedOrTooOld) {
  const auto writer = must(tier->open_writer("one", {}));
  const Time now = must(writer->server_time());
  auto claim = must(writer->claim(now, 1h));
  ASSERT_TRUE(claim);
  EXPECT_FALSE(must(writer->claim(now, 1h)));
  claim.reset();
  claim = must(writer->claim(now, 1h));
  EXPECT_TRUE(claim);
  EXPECT_TRUE(must(writer->claim(now + 2h, 1h)));
}

TEST_P(WritableTierContract, APackFromAListingCanBeRemoved) {
  fill({entry("one", "a")});
  const PackRef pack = must(tier->list("one")).packs.at(0);
  must(tier->remove(pack));
  EXPECT_TRUE(entries_in("one").empty());
  EXPECT_TRUE(failed_as(tier->remove(pack), ErrorKind::missing));
}

TEST_P(WritableTierContract, LeftoversCanBeRemovedAndAreNoEntries) {
  fill({entry("one", "a")});
  const auto writer = must(tier->open_writer("one", {}));
  const auto sink = must(writer->begin(random_name()));
  must(tier->open_writer("empty", {}));
  const auto leftovers = tier->list_leftovers();
  EXPECT_EQ(leftovers.size(), 2U);
  for (const Leftover& leftover : leftovers) must(leftover.remove());
  EXPECT_TRUE(tier->list_leftovers().empty());
  EXPECT_FALSE(sink->commit());
  EXPECT_EQ(entries_in("one").size(), 1U);
}

TEST_P(WritableTierContract, APromotedOneTakesWritesOnlyIfItIsNamed) {
  fill({entry("one", "a")});
  EXPECT_FALSE(must(tier->describe()).is_promoted);
  must(tier->mark_promoted());
  EXPECT_TRUE(must(tier->describe()).is_promoted);
  EXPECT_TRUE(failed_as(tier->open_writer("one", {}), &Error::is_refusal));
  EXPECT_TRUE(failed_as(tier->try_writing({}), &Error::is_refusal));
  EXPECT_TRUE(tier->open_writer("one", WritePolicy::named()));
}

TEST_P(WritableTierContract, UsageRecordsComeBackAndAreNoPacks) {
  const auto own = must(tier->open_own_usage({}));
  for (const char* text : {"first", "second"})
    must(own->write("record", [&](Duration) { return text; }));
  EXPECT_EQ(must(tier->list_users()), std::vector{geteuid()});
  const auto read = must(tier->open_usage_of(geteuid()));
  EXPECT_EQ(must(read->list()), std::vector<std::string>{"record"});
  EXPECT_EQ(read->read("record", 6), "second");
  EXPECT_TRUE(failed_as(read->read("record", 5), ErrorKind::damaged));
  EXPECT_EQ(tier->own_usage_size(), 6U);
  EXPECT_TRUE(must(tier->list({})).packs.empty());
  must(own->remove("record"));
  EXPECT_TRUE(failed_as(read->read("record", 6), ErrorKind::missing));
}

constexpr auto k_as_directory = TierDescription::Kind::directory;
constexpr auto k_as_file = TierDescription::Kind::exported_file;
const TierKind k_directory{"Directory", open_as<DirectoryTier>, fill_by_writing, k_as_directory,
                           true};
const TierKind k_exported{"ExportedFile", open_as<ExportedTier>, fill_by_exporting, k_as_file,
                          false};
const TierKind k_found_directory{"DirectoryByOpenTier", open_tier, fill_by_writing, k_as_directory,
                                 true};
const TierKind k_found_exported{"ExportedFileByOpenTier", open_tier, fill_by_exporting, k_as_file,
                                false};

INSTANTIATE_TEST_SUITE_P(, TierContract,
                         testing::Values(k_directory, k_exported, k_found_directory,
                                         k_found_exported),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, WritableTierContract, testing::Values(k_directory, k_found_directory),
                         testing::PrintToStringParamName());

} // namespace
} // namespace jitstash::test
