#include "support.h"

#include <barrier>
#include <random>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using LookupTest = ClusterTest;

TEST_F(LookupTest, AFreshNodeHitsWhatAnotherPublished) {
  seed(k_sample);
  Process reader = start();
  EXPECT_EQ(reader.find(k_sample), k_sample);
  EXPECT_FALSE(reader.get("other"));
  EXPECT_FALSE(NamespaceCache(*reader.node, "other space").get("a"));
}

TEST_F(LookupTest, OnlyASmallValueIsLeftForTheCallerToDecompress) {
  const Entries entries{{"empty", ""},
                        {"plain", noise(500, 1)},
                        {"small", std::string(500, 's')},
                        {"large", std::string(k_mib, 'l')}};
  seed(entries);
  Process reader = start();
  for (const auto& [key, value] : entries) {
    const StoredValue found = reader.cache.get_stored(key).value();
    EXPECT_EQ(found.decompressed_size.has_value(), key == "small");
    std::string copy(found.size(), '?');
    EXPECT_TRUE(found.copy_to(copy.data()));
    EXPECT_TRUE(copy == value) << key;
  }
  EXPECT_FALSE(reader.cache.get_stored("other"));
}

TEST_F(LookupTest, ARecordWithASoundChecksumThatDoesNotDecompressGivesNoValue) {
  const std::string sound =
      Record::encode({Process::k_namespace, "key", {}, {}, {}}, std::string(500, 's')).bytes();
  const std::string rest = sound.substr(16, sound.size() - 17);
  std::string cut;
  append_digest(cut, digest(rest));
  Process reader = start();
  const LooseEntries loose(reader.node->shared_directory(),
                           node_path::compiled(Process::k_namespace));
  must(loose.write(must(Record::parse(cut + rest, "a test"))));
  std::string copy(500, '?');
  EXPECT_FALSE(reader.cache.get_stored("key").value().copy_to(copy.data()));
  EXPECT_FALSE(reader.get("key"));
}

TEST_F(LookupTest, AKeyKeepsItsFirstValue) {
  Process process = start();
  process.put({{"key", "first"}});
  process.put({{"key", "second"}});
  EXPECT_EQ(process.get("key"), "first");
}

TEST_F(LookupTest, OnlyOneProcessOfARunAsksTheTier) {
  seed(k_sample);
  const Context run = context();
  ASSERT_EQ(Process(faults, run).find(k_sample), k_sample);
  faults.fail({});
  Process second(faults, run);
  EXPECT_EQ(second.find(k_sample), k_sample);
  EXPECT_FALSE(second.get("other"));
  EXPECT_EQ(faults.steps(), 0);
}

TEST_F(LookupTest, ALateRankOfTheStepDoesNotAskButTheNextStepDoes) {
  seed(k_sample);
  const auto asks = [&](const std::string& step) {
    Context rank = context("one");
    rank.job.id = "job";
    rank.job.step = step;
    faults.fail({});
    EXPECT_EQ(Process(faults, rank).find(k_sample), k_sample);
    return faults.steps() > 0;
  };
  EXPECT_TRUE(asks("0"));
  EXPECT_FALSE(asks("0"));
  EXPECT_TRUE(asks("1"));
}

TEST_F(LookupTest, ALongRunLooksAgainAfterAMissWithBackoff) {
  Process reader = start();
  for (const auto wait : {30s, 60s}) {
    const std::string key = std::to_string(wait.count());
    ASSERT_FALSE(reader.get(key));
    seed({{key, "value"}});
    faults.advance_clock(wait - 15s);
    EXPECT_FALSE(reader.get(key));
    faults.advance_clock(15s);
    EXPECT_EQ(reader.get(key), "value");
  }
}

TEST_F(LookupTest, AMissOpensThePacksThatTheFirstFetchLeft) {
  Entries all;
  for (std::size_t i = 0; i < 40; ++i) {
    const Entries one{{std::to_string(i), noise(100, 1) + std::string(i, 'x')}};
    seed(one, Merging::skipped);
    all.insert(one.begin(), one.end());
  }
  Process reader = start();
  faults.fail({});
  ASSERT_TRUE(reader.get("39"));
  EXPECT_EQ(faults.count(FileOperation::read), 16);
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  EXPECT_EQ(reader.find(all), all);
  EXPECT_EQ(descriptors(), before);
}

TEST_F(LookupTest, AReaderThatLosesTheRaceWithAMergeListsAgain) {
  seed(k_sample);
  const fs::path old = packs().at(0);
  faults.before(FileOperation::open, ".pack",
                [&] { fs::rename(old, old.parent_path() / "merged.pack"); });
  Process reader = start();
  EXPECT_EQ(reader.find(k_sample), k_sample);
  EXPECT_TRUE(reader.problems().empty());
}

TEST_F(LookupTest, AllReadersPickTheSameWinner) {
  Process one = start();
  Process two = start();
  one.put({{"key", "one"}});
  two.put({{"key", "two"}});
  one.publish();
  fs::rename(tier, temp / "aside");
  two.publish();
  fs::copy(temp / "aside", tier, fs::copy_options::recursive);
  ASSERT_EQ(packs().size(), 2U);
  const auto winner = start().get("key");
  fs::rename(packs().at(0),
             packs().at(0).parent_path() / "zzz.pack"); // They now list in the other order.
  EXPECT_EQ(start().get("key"), winner);
}

TEST_F(LookupTest, OtherSettingsSeeNothingOfTheNodesCopies) {
  start("one").put(k_sample);
  ASSERT_EQ(start("one").find(k_sample), k_sample);
  Context other = context("one");
  other.settings.tiers = {temp / "other"};
  EXPECT_FALSE(Process(faults, other).get("a"));
}

TEST_F(LookupTest, ADamagedNodeDirectoryCostsNothing) {
  seed(k_sample);
  ASSERT_EQ(start("one").find(k_sample), k_sample);
  for (const auto& file : files_in(temp / "node-one")) {
    const std::string whole = read_file(file);
    for (std::size_t at = 0; at < whole.size(); at += 13) {
      std::string damaged = whole;
      damaged[at] ^= 1;
      write_file(file, damaged);
      ASSERT_EQ(start("one").find(k_sample), k_sample) << file << " byte " << at;
    }
  }
}

TEST_F(LookupTest, ADeletedNodeDirectoryIsMadeAgain) {
  Process process = start("one");
  fs::remove_all(temp / "node-one");
  process.put(k_sample);
  process.publish();
  EXPECT_EQ(process.find(k_sample), k_sample);
  EXPECT_EQ(start().find(k_sample), k_sample);
}

TEST_F(LookupTest, AFetchThatFailsAtAnyStepGivesNoWrongValue) {
  seed(k_sample);
  faults.fail({});
  ASSERT_EQ(start().find(k_sample), k_sample);
  const int steps = faults.steps();
  for (const int error : {EIO, ESTALE, EACCES}) {
    for (int step = 0; step < steps; ++step) {
      faults.fail({.step = step, .error = error, .after_effect = false, .only = {}});
      const Entries seen = start().find(k_sample);
      ASSERT_GT(faults.steps(), step);
      EXPECT_TRUE(seen == k_sample || seen.empty()) << error << " at " << step;
    }
  }
}

TEST_F(LookupTest, AHungTierIsAskedOncePerNodeAndHidesNoOther) {
  std::string healthy = temp / "healthy";
  std::swap(tier, healthy);
  seed(k_sample);
  std::swap(tier, healthy);
  Context run = context();
  run.settings.tiers = {tier, healthy};
  run.settings.timeout = 1s;

  faults.hang();
  for (int rank = 0; rank < 2; ++rank) {
    Process process(faults, run);
    EXPECT_EQ(process.find(k_sample), k_sample);
    process.put({{std::to_string(rank), "new"}});
    process.publish();
    EXPECT_EQ(process.problems().size(), rank == 0 ? 1U : 0U);
  }
  EXPECT_EQ(faults.steps(), 1);
  EXPECT_EQ(files_in(healthy, ".pack").size(), 3U);

  run.run = Run::begin(faults.now());
  EXPECT_FALSE(Process(faults, run).node->any_tier_is_down()) << "the next run tries again";
}

TEST_F(LookupTest, ALargePackIsReadByRangeAndHeals) {
  const Entries small{{"small", "a needle"}};
  Entries all = small;
  for (unsigned i = 0; i < 11; ++i) all.emplace(std::to_string(i), noise(3 * k_mib, i));
  seed(all);
  const Context run = context("one");
  ASSERT_EQ(Process(faults, run).find(small), small);
  EXPECT_TRUE(files_in(temp / "node-one", ".pack").empty());
  faults.fail({});
  EXPECT_EQ(Process(faults, run).find(small), small);
  EXPECT_EQ(faults.steps(), 0) << "the second rank reads the node's copy";

  std::string bytes = read_file(packs().at(0));
  bytes[bytes.find("a needle")] ^= 1;
  write_file(packs().at(0), bytes);
  EXPECT_FALSE(start().get("small"));
  seed(small);
  EXPECT_EQ(start().find(small), small);
}

TEST_F(LookupTest, OneOfManyThreadsComputes) {
  Process process = start();
  std::atomic<int> computed = 0;
  std::barrier all_ready(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      all_ready.arrive_and_wait();
      for (int number = 0; number < 20; ++number) {
        const std::string key = std::to_string(number);
        const Lookup lookup = process.cache.get_or_lock(key);
        if (lookup.value) continue;
        ++computed;
        process.put({{key, "value"}});
      }
    });
  }
  threads.clear();
  EXPECT_EQ(computed, 20);
}

TEST_F(LookupTest, AThreadThatHoldsAKeysLockWaitsForNoOther) {
  Process process = start();
  Lookup theirs;
  std::thread([&] { theirs = process.cache.get_or_lock("theirs"); }).join();
  const Lookup mine = process.cache.get_or_lock("mine");
  ASSERT_TRUE(theirs.lock && mine.lock);
  const auto waited = [] {
    ADD_FAILURE();
    return true;
  };
  EXPECT_FALSE(process.cache.get_or_lock("theirs", waited).lock);
}

TEST_F(LookupTest, AValueThatTheCallerChecksIsAHitOnlyOnceItIsCounted) {
  seed({{"serves", "value"}, {"fails", "value"}});
  Process process = start();
  EXPECT_TRUE(process.cache.get_or_lock("fails", {}, Counting::deferred).value);
  EXPECT_TRUE(process.cache.get_or_lock("serves", {}, Counting::deferred).value);
  process.cache.count_hit("serves");
  auto events = process.node->journal().close();
  std::erase_if(events, [](const Event& event) { return event.kind == Event::Kind::program; });
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events.front().id, entry_id(Process::k_namespace, "serves"));
}

TEST_F(LookupTest, NobodyWaitsForAKeyThatCannotBeStored) {
  const Context run = context();
  Process(faults, run).cache.decline("key", "a reason", "", {});
  EXPECT_FALSE(Process(faults, run).cache.get_or_lock("key").lock);
}

TEST_F(LookupTest, RandomJobsOnThreeNodesAgreeWithAMap) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  Entries published;
  for (unsigned job = 0; job < 60; ++job) {
    Process process = start(std::to_string(random() % 3));
    ASSERT_EQ(process.find(published), published);
    Entries added;
    for (auto count = random() % 4; count > 0; --count) {
      const auto number = static_cast<unsigned>(random() % 100);
      added.emplace(std::to_string(number), noise(std::size_t{number} * 10, number));
    }
    process.put(added);
    process.publish();
    published.merge(added);
    ASSERT_LE(packs().size(), 8U);
  }
}

} // namespace
} // namespace jitstash::test
