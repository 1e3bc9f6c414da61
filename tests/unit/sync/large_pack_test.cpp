#include "node/local_disk_usage.h"
#include "support.h"
#include "tier/open_tier.h"
#include "upkeep/promotion.h"

#include <thread>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

/// Its pack is small, but the node has listed it without room for a copy.
class LargePackTest : public ClusterTest {
protected:
  static constexpr int k_entries = 80;
  static constexpr int k_single_fetches = 32;

  static std::string key_of(int number) { return std::to_string(number); }
  [[nodiscard]] std::string value_of(int number) const {
    return noise(value_size, static_cast<unsigned>(number));
  }

  void add_pack(const char* namespace_name = Process::k_namespace) const {
    const auto writer = must(open_tier(tier, run.trust, faults)->open_writer(namespace_name, {}));
    must(writer->store(random_name(), [&](PackWriter& pack) -> Result<void> {
      for (int number = 0; number < k_entries; ++number) {
        TRY(pack.add(Record::encode({namespace_name, key_of(number), {}, {}, {}}, value_of(number),
                                    number == untrusted ? Owners{4242} : Owners{})));
      }
      return {};
    }));
  }

  void list_without_copying() const {
    Context tight = run;
    tight.settings.local_max_size = 0;
    Process(faults, tight).cache.catch_up();
  }

  /// Leaves the node one single fetch short of copying.
  void prepare() {
    add_pack();
    list_without_copying();
    expect_hits(0, k_single_fetches - 1);
    ASSERT_EQ(bytes_copied(), 0U);
  }

  void expect_hits(Process& process, int first, int end) const {
    for (int number = first; number < end; ++number) {
      ASSERT_TRUE(process.get(key_of(number)) == value_of(number)) << number;
    }
  }
  /// Reads the entries in a further process of the run.
  void expect_hits(int first, int end) const {
    Process process(faults, run);
    expect_hits(process, first, end);
  }

  [[nodiscard]] std::vector<fs::path> copies() const { return files_in(local, ".part"); }
  [[nodiscard]] std::uint64_t bytes_copied() const {
    return copies().empty() ? 0 : fs::file_size(copies().at(0));
  }
  /// Returns the reads of the tier that the entries after the single fetches take.
  int reads_for_the_rest() {
    faults.fail({});
    expect_hits(k_single_fetches, k_entries);
    return faults.count(FileOperation::read);
  }

  std::size_t value_size = 2000;
  int untrusted = -1; ///< The entry with this number has an extra owner.
  std::string local = temp / "node-one";
  Context run = context("one");
};

TEST_F(LargePackTest, ManySingleFetchesByAnyProcessesOfTheNodeBringTheRest) {
  prepare();
  Process early(faults, run);
  expect_hits(early, 0, 1);
  expect_hits(k_single_fetches - 1, k_single_fetches);
  faults.fail({});
  expect_hits(early, 0, k_entries);
  EXPECT_EQ(faults.steps(), 0);

  run = context("one");
  EXPECT_EQ(reads_for_the_rest(), 0) << "the next job keeps the copy";
}

TEST_F(LargePackTest, ReadingTheSameEntriesAgainBringsNoMore) {
  prepare();
  expect_hits(0, k_single_fetches - 1);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(LargePackTest, OneLookupCopiesABoundedPartAndThePackIsOpenedOnce) {
  value_size = 220 * k_kib;
  add_pack();
  list_without_copying();
  Process process(faults, run);
  faults.fail({});
  int next = 0;
  for (; bytes_copied() == 0; ++next) expect_hits(process, next, next + 1);
  EXPECT_EQ(next, 34) << "one fetch for each 512 KiB";
  EXPECT_EQ(bytes_copied(), 16 * k_mib);
  const int opens = faults.count(FileOperation::open);
  expect_hits(process, next, k_entries);
  EXPECT_GT(bytes_copied(), k_entries * value_size);
  EXPECT_EQ(faults.count(FileOperation::read), 34 + 16 + 1 + 2);
  EXPECT_EQ(faults.count(FileOperation::open), opens);
}

TEST_F(LargePackTest, OfAnExportedFileOnlyTheNamespaceIsCopied) {
  for (const char* name : {"before", Process::k_namespace, "the last"}) add_pack(name);
  Progress unseen;
  run.settings.tiers = {tier + ".jitstash"};
  must(export_tier(faults, *open_tier(tier, run.trust, faults), run.settings.tiers[0], {}, unseen));
  list_without_copying();
  expect_hits(0, k_single_fetches);
  EXPECT_EQ(reads_for_the_rest(), 0);
  EXPECT_LT(bytes_copied(), fs::file_size(run.settings.tiers[0]) / 3);
}

TEST_F(LargePackTest, ACopyTakesAtMostHalfOfTheNodesLimit) {
  run.settings.local_max_size = k_entries * value_size * 3 / 2;
  prepare();
  expect_hits(0, k_entries);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(LargePackTest, ACopyDoesNotTakeTheNodeOverItsLimit) {
  run.settings.local_max_size = k_mib;
  prepare();
  Process(faults, run).put({{"other", noise(900 * k_kib, 1)}});
  expect_hits(0, k_entries);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(LargePackTest, ACopyCountsAgainstTheLimitAndIsEvicted) {
  prepare();
  expect_hits(0, k_entries);
  ASSERT_GT(bytes_copied(), 0U);
  run.settings.local_max_size = bytes_copied() / 2;
  Process process(faults, run);
  LocalDiskUsage(*process.node, nullptr, false).trim();
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_F(LargePackTest, ADamagedCutOrDeletedCopyCostsOnlySingleFetches) {
  prepare();
  expect_hits(0, k_single_fetches);
  const fs::path copy = copies().at(0);
  const std::string whole = read_file(copy);
  std::string flipped = whole;
  for (std::size_t at = 0; at < whole.size(); at += 3001) flipped[at] ^= 1;
  Process holder(faults, run);
  for (const std::string& bytes :
       {flipped, whole.substr(0, whole.size() * 3 / 4), whole.substr(1), whole + whole}) {
    write_file(copy, whole);
    expect_hits(holder, 0, 1);
    fs::remove_all(copy.parent_path().parent_path() / "fetched");
    write_file(copy, bytes);
    expect_hits(holder, 0, k_entries);
  }
  fs::remove_all(local);
  expect_hits(holder, 0, k_entries);
}

TEST_F(LargePackTest, ARecordThatIsDamagedInTheTierIsAMiss) {
  add_pack();
  std::string bytes = read_file(packs().at(0));
  bytes[bytes.find(value_of(k_entries - 1))] ^= 1;
  write_file(packs().at(0), bytes);
  list_without_copying();
  expect_hits(0, k_entries - 1);
  ASSERT_GT(bytes_copied(), 0U);
  Process process(faults, run);
  EXPECT_FALSE(process.get(key_of(k_entries - 1)));
  EXPECT_EQ(process.problems().size(), 1U);
}

TEST_F(LargePackTest, ACopiedRecordOfAnUntrustedOwnerIsAMiss) {
  untrusted = 50;
  add_pack();
  list_without_copying();
  expect_hits(0, k_single_fetches);
  ASSERT_NE(read_file(copies().at(0)).find(value_of(50)), std::string::npos);
  EXPECT_FALSE(Process(faults, run).get("50"));
}

TEST_F(LargePackTest, TheCopyGoesWithItsPack) {
  prepare();
  expect_hits(0, k_single_fetches);
  ASSERT_GT(bytes_copied(), 0U);
  fs::remove(packs().at(0));
  EXPECT_FALSE(start("one").get(key_of(k_entries - 1)));
  EXPECT_TRUE(copies().empty());
  EXPECT_TRUE(files_in(local, ".fetches").empty());
}

TEST_F(LargePackTest, AfterAFailedCopyTheJobFetchesSinglyAndTheNextOneCopies) {
  prepare();
  Process process(faults, run);
  faults.before(FileOperation::read, ".pack", [&] {
    faults.fail({.step = 0, .error = EIO, .after_effect = false, .only = FileOperation::read});
  });
  expect_hits(process, k_single_fetches - 1, k_entries - 1);
  EXPECT_EQ(bytes_copied(), 0U);
  EXPECT_TRUE(process.problems().empty());

  run = context("one");
  expect_hits(k_entries - 1, k_entries);
  EXPECT_GT(bytes_copied(), k_entries * value_size);
}

TEST_F(LargePackTest, ATierThatHangsInACopyIsAskedNoMore) {
  prepare();
  run.settings.timeout = 2s;
  Process process(faults, run);
  faults.before(FileOperation::read, ".pack", [&] { faults.hang(); });
  expect_hits(process, k_single_fetches - 1, k_single_fetches);
  EXPECT_FALSE(process.get(key_of(k_entries - 1)));
  EXPECT_EQ(faults.steps(), 1);
  EXPECT_EQ(process.problems().size(), 1U);
  faults.resume();
}

TEST_F(LargePackTest, ASlowTierEndsTheCopyButIsNotTakenForHung) {
  value_size = 20 * k_kib;
  prepare();
  run.settings.timeout = 4s;
  Process process(faults, run);
  faults.before(FileOperation::read, ".pack", [&] {
    faults.before(FileOperation::read, ".pack", [] { std::this_thread::sleep_for(1s); });
  });
  expect_hits(process, k_single_fetches - 1, k_entries);
  EXPECT_EQ(bytes_copied(), k_mib);
  EXPECT_TRUE(process.problems().empty());
}

TEST_F(LargePackTest, AfterOneWaitForAStuckCopierTheJobFetchesSingly) {
  prepare();
  run.settings.timeout = 2s;
  Process process(faults, run);
  auto stuck = process.node->locks().acquire(digest("partial copy"), LockUse::transfer, {});
  ASSERT_TRUE(stuck);
  expect_hits(process, k_single_fetches - 1, k_single_fetches);
  stuck.reset();
  expect_hits(process, k_single_fetches, k_entries);
  EXPECT_EQ(bytes_copied(), 0U);
  EXPECT_TRUE(process.problems().empty());
}

TEST_F(LargePackTest, ANodeThatFailsAtAnyStepOfACopyGivesNoWrongValue) {
  value_size = 10;
  prepare();
  fs::copy(local, temp / "saved", fs::copy_options::recursive);
  FaultyFileSystem& node = FaultyFileSystem::below(local);
  for (int step = 0, steps = 1; step < steps; ++step) {
    Process process(node, run);
    process.cache.catch_up();
    node.fail({.step = step, .error = ENOSPC, .after_effect = step % 2 == 0, .only = {}});
    expect_hits(process, k_single_fetches - 1, k_single_fetches);
    steps = std::max(steps, node.steps());
    node.fail({});
    expect_hits(process, k_entries - 2, k_entries);
    for (const auto& file : files_in(local)) {
      if (file.filename() == Locks::k_file) continue;
      const fs::path saved = fs::path(temp / "saved") / file.lexically_relative(local);
      fs::remove(file);
      if (fs::exists(saved)) fs::copy(saved, file);
    }
  }
}

TEST_F(LargePackTest, ThreadsThatReadAtOnceMakeOneRightCopy) {
  prepare();
  Process process(faults, run);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] { expect_hits(process, k_single_fetches + (8 * i), k_entries); });
    }
  }
  const std::string copy = read_file(copies().at(0));
  EXPECT_GT(copy.size(), k_entries * value_size);
  EXPECT_NE(read_file(packs().at(0)).find(copy), std::string::npos);
}

} // namespace
} // namespace jitstash::test
