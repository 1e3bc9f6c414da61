#include "support.h"

#include <thread>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

class PublishTest : public ClusterTest {
protected:
  Process start_in_job(const std::string& job) {
    Context rank = context();
    rank.job.id = job;
    rank.job.nodes = 4;
    return {faults, rank};
  }

  /// Publishes eight packs, so that the next publish merges.
  Entries fill_tier() {
    Entries all;
    for (int i = 0; i < 8; ++i) all.emplace(std::to_string(i), "value");
    for (const auto& entry : all) seed({entry});
    return all;
  }

  /// Publishes k_sample with each operation failing in turn, from the tier as it is now.
  void fail_each_step(const std::function<void(const std::string&)>& check) {
    fs::create_directories(tier);
    fs::copy(tier, temp / "saved", fs::copy_options::recursive);
    for (const auto& [error, after_effect] :
         {std::pair{EDQUOT, false}, {ESTALE, false}, {EIO, true}}) {
      for (int step = 0;; ++step) {
        fs::remove_all(tier);
        fs::copy(temp / "saved", tier, fs::copy_options::recursive);
        Process writer = start();
        writer.put(k_sample);
        faults.fail({.step = step, .error = error, .after_effect = after_effect, .only = {}});
        writer.publish();
        const bool fired = faults.steps() > step;
        faults.fail({});
        check("errno " + std::to_string(error) + " at step " + std::to_string(step));
        ASSERT_TRUE(fired || step > 10);
        if (!fired) break;
      }
    }
  }
};

TEST_F(PublishTest, NothingNewTouchesNoTier) {
  seed(k_sample);
  Process process = start();
  process.put(k_sample);
  faults.fail({});
  process.publish();
  EXPECT_EQ(faults.steps(), 0);
}

TEST_F(PublishTest, OnlyReadwriteSharingWrites) {
  seed(k_sample);
  for (const ShareMode mode : {ShareMode::read, ShareMode::none}) {
    Context limited = context();
    limited.settings.share = mode;
    faults.fail({});
    Process process(faults, limited);
    EXPECT_EQ(process.get("a").has_value(), mode == ShareMode::read);
    process.put({{"new", "value"}});
    process.publish();
    EXPECT_EQ(process.get("new"), "value");
    EXPECT_EQ(faults.steps() > 0, mode == ShareMode::read);
    EXPECT_EQ(packs().size(), 1U);
  }
}

TEST_F(PublishTest, AnEntryForTheNodeStaysThere) {
  Process process = start();
  process.put({{"private", "data"}}, Reach::node);
  process.put(k_sample);
  process.publish();
  EXPECT_EQ(process.get("private"), "data");
  EXPECT_FALSE(start().get("private"));
}

TEST_F(PublishTest, AnEntryWithDataGoesOnlyToATierThatOthersCannotRead) {
  seed(k_sample);
  for (const fs::perms more : {fs::perms::group_exec, fs::perms::others_exec, fs::perms::none}) {
    fs::permissions(tier, fs::perms::owner_all | more);
    const std::string plain = "plain " + std::to_string(static_cast<int>(more));
    Process process = start();
    process.put({{"restricted", "data"}}, Reach::owner);
    process.put({{plain, "code"}});
    process.publish();
    EXPECT_EQ(process.get("restricted"), "data");
    EXPECT_EQ(start().get(plain), "code");
    EXPECT_EQ(start().get("restricted").has_value(), more == fs::perms::none);
  }
}

TEST_F(PublishTest, NewEntriesGoToTheFirstWritableTierWithoutAWord) {
  seed(k_sample);
  Context both = context();
  both.settings.tiers = {tier, temp / "second"};
  Process process(faults, both);
  process.put({{"a", "first"}, {"new", "value"}});
  faults.fail({.step = -1, .error = EROFS, .after_effect = false, .only = FileOperation::open});
  process.publish();
  faults.fail({});
  EXPECT_TRUE(process.problems().empty());
  tier = temp / "second";
  EXPECT_EQ(start().find({{"a", ""}, {"new", ""}}), (Entries{{"new", "value"}}));
}

TEST_F(PublishTest, TheWriteSettingPicksTheTier) {
  Context both = context();
  both.settings.tiers = {temp / "first", tier};
  both.settings.write = tier;
  Process process(faults, both);
  process.put(k_sample);
  process.publish();
  EXPECT_EQ(packs().size(), 1U);
  EXPECT_FALSE(fs::exists(temp / "first"));
}

TEST_F(PublishTest, APurgedTierFillsAgainFromAWarmNode) {
  for (int job = 0; job < 2; ++job) {
    fs::remove_all(tier);
    Process process = start("one");
    if (job == 0) process.put(k_sample);
    EXPECT_EQ(process.find(k_sample), k_sample);
    process.publish();
    EXPECT_EQ(start().find(k_sample), k_sample);
  }
}

TEST_F(PublishTest, APurgeInMidRunIsMadeGoodWithTheNextEntries) {
  Process process = start();
  process.put({*k_sample.begin()});
  process.publish();
  fs::remove_all(tier);
  process.put(k_sample);
  process.publish();
  EXPECT_EQ(start().find(k_sample), k_sample);
}

TEST_F(PublishTest, AFailureInMidRunIsTriedAgainButOneAtTheEndIsNot) {
  Process process = start();
  process.put(k_sample);
  faults.fail({.step = -1, .error = EIO, .after_effect = false, .only = {}});
  publish(*process.node, Merging::allowed, Retry::later);
  EXPECT_TRUE(has_pending(*process.node));
  process.publish();
  EXPECT_FALSE(has_pending(*process.node));
}

TEST_F(PublishTest, AFirstTierThatHangsAtTheEndLeavesTimeForTheSecond) {
  Context both = context();
  both.settings.tiers = {tier, temp / "second"};
  both.settings.timeout = 4s;
  Process process(faults, both);
  process.put(k_sample);
  faults.hang();
  process.publish();
  EXPECT_EQ(files_in(temp / "second").size(), 1U);
}

TEST_F(PublishTest, OfAJobsNodesWithTheSameEntriesOneWrites) {
  for (const auto& [operation, ending] :
       {std::pair{FileOperation::open, ".tmp"}, // Before the claim,
        {FileOperation::sync, ".tmp"}}) {       // and during it.
    fs::remove_all(tier);
    Process one = start_in_job("job");
    Process two = start_in_job("job");
    one.put(k_sample);
    two.put(k_sample);
    faults.before(operation, ending, [&] { two.publish(); });
    faults.fail({});
    one.publish();
    EXPECT_EQ(faults.count(FileOperation::sync), 1);
    EXPECT_EQ(files_in(tier).size(), 1U);
  }
}

TEST_F(PublishTest, ADeadClaimBlocksNoLaterJobAndIsClearedAway) {
  Process dead = start_in_job("dead");
  dead.put(k_sample);
  dead.publish();
  const fs::path unfinished = fs::path(packs().at(0)).replace_extension(".tmp");
  fs::rename(packs().at(0), unfinished);
  fs::last_write_time(unfinished, fs::last_write_time(unfinished) - 2h);
  const fs::path foreign = unfinished.parent_path() / "notes.tmp";
  write_file(foreign, "");
  fs::last_write_time(foreign, fs::last_write_time(unfinished));

  Process later = start_in_job("later");
  later.put(k_sample);
  later.publish();
  EXPECT_EQ(start().find(k_sample), k_sample);
  EXPECT_EQ(files_in(tier, ".tmp"), std::vector{foreign});
}

TEST_F(PublishTest, APublishThatFailsAtAnyStepLeavesAWholePackOrNone) {
  fail_each_step([&](const std::string& where) {
    Process reader = start();
    const Entries seen = reader.find(k_sample);
    EXPECT_TRUE(seen == k_sample || (seen.empty() && packs().empty())) << where;
    EXPECT_TRUE(reader.problems().empty()) << where;
    EXPECT_TRUE(files_in(tier, ".tmp").empty()) << where;
  });
}

TEST_F(PublishTest, AMergeThatFailsAtAnyStepLosesNothing) {
  const Entries all = fill_tier();
  fail_each_step([&](const std::string& where) { EXPECT_EQ(start().find(all), all) << where; });
  EXPECT_LT(packs().size(), 8U);
}

TEST_F(PublishTest, ARenameThatWorkedButReportsFailureIsASuccess) {
  Process process = start();
  process.put(k_sample);
  faults.fail({.step = -1, .error = EIO, .after_effect = true, .only = FileOperation::rename});
  process.publish();
  EXPECT_TRUE(process.problems().empty());
  EXPECT_EQ(packs().size(), 1U);
}

TEST_F(PublishTest, NothingIsMergedAfterASignalOrUnderALiveClaim) {
  fill_tier();
  seed({{"x", ""}}, Merging::skipped);
  EXPECT_EQ(packs().size(), 9U);
  const fs::path claim = packs().at(0).parent_path() / "merge.claim";
  write_file(claim, "");
  seed({{"y", ""}});
  EXPECT_EQ(packs().size(), 10U);
  fs::last_write_time(claim, fs::last_write_time(claim) - 1h);
  seed({{"z", ""}});
  EXPECT_LT(files_in(tier).size(), 8U);
}

TEST_F(PublishTest, AMergeDoesNotAdoptAPackThatOthersCanWrite) {
  seed({{"planted", "code"}});
  fs::permissions(packs().at(0), fs::perms::all);
  fill_tier();
  seed(k_sample);
  ASSERT_LT(packs().size(), 8U);
  EXPECT_FALSE(start().get("planted"));
}

TEST_F(PublishTest, TheNextPublishRepairsADamagedPack) {
  seed(k_sample);
  std::string bytes = read_file(packs().at(0));
  bytes[bytes.find("second")] ^= 1;
  write_file(packs().at(0), bytes);
  Process first = start();
  EXPECT_EQ(first.find(k_sample), (Entries{{"a", "first"}}));
  first.put(k_sample);
  first.publish();
  EXPECT_EQ(first.problems().size(), 1U);

  Process second = start();
  EXPECT_EQ(second.find(k_sample), k_sample);
  EXPECT_TRUE(second.problems().empty());
}

TEST_F(PublishTest, ATierThatHangsMidwayIsLeftBehind) {
  Context short_timeout = context();
  short_timeout.settings.timeout = 1s;
  Process process(faults, short_timeout);
  process.put(k_sample);
  faults.hang(12);
  process.publish();
  EXPECT_TRUE(process.node->any_tier_is_down());
  EXPECT_EQ(faults.steps(), 13);
}

TEST_F(PublishTest, TheFirstNodePublishesWhenCompilingHasGoneQuiet) {
  Process first = start();
  Context elsewhere = context();
  elsewhere.job.on_first_node = false;
  Process other(faults, elsewhere);
  QuietTimer timer;
  first.put(k_sample);
  other.put(k_sample);
  EXPECT_FALSE(timer.is_due(*first.node));
  faults.advance_clock(31s);
  EXPECT_FALSE(timer.is_due(*other.node));
  EXPECT_TRUE(timer.is_due(*first.node));
  EXPECT_FALSE(timer.is_due(*first.node)) << "the next wait is twice as long";
  faults.advance_clock(30s);
  EXPECT_TRUE(timer.is_due(*first.node));
}

TEST_F(PublishTest, EntriesStayPendingIfTheTierGoesDownWhileItIsListed) {
  Process job = start();
  job.put(k_sample);
  faults.fail({.error = ETIMEDOUT, .only = FileOperation::list});
  publish(*job.node, Merging::allowed, Retry::later);
  EXPECT_TRUE(job.node->any_tier_is_down());
  EXPECT_TRUE(has_pending(*job.node));
}

/// Writing below its directory takes a time for each byte, all of it spent when the file is synced.
class SlowFileSystem : public FileSystem {
public:
  SlowFileSystem(std::string directory, Duration per_mib)
      : m_directory(std::move(directory)), m_per_mib(per_mib) {}

  long call(FileOperation operation, const std::string& path,
            const std::function<long()>& system_call) override {
    if (operation != FileOperation::sync || !path.starts_with(m_directory)) return system_call();
    const std::uint64_t size = fs::file_size(path);
    std::this_thread::sleep_for(m_per_mib * ((size - std::exchange(m_synced[path], size)) / k_mib));
    return 0;
  }

private:
  std::string m_directory;
  Duration m_per_mib;
  std::map<std::string, std::uint64_t> m_synced;
};

TEST_F(PublishTest, ABacklogReachesASlowTierInPartsAndLeavesNoUnfinishedFile) {
  static auto* const slow = new SlowFileSystem(tier, 200ms);
  Entries entries;
  for (unsigned i = 0; i < 24; ++i) entries.emplace(std::to_string(i), noise(k_mib, i));
  int jobs = 0;
  for (; jobs < 6 && start().find(entries) != entries; ++jobs) {
    Context wanted = context("busy");
    wanted.settings.timeout = 4s;
    Process job(*slow, wanted);
    job.put(entries);
    job.publish();
    EXPECT_FALSE(job.node->any_tier_is_down());
    EXPECT_TRUE(files_in(tier, ".tmp").empty());
  }
  EXPECT_GT(jobs, 1);
  EXPECT_LT(jobs, 6);
}

TEST_F(PublishTest, AnEntryIsMeasuredOnceHoweverManyPacksAreWritten) {
  FaultyFileSystem& local = FaultyFileSystem::below(temp / "node-one");
  Process job(local, context("one"));
  job.put({{"small", "value"}, {"outsize", noise(5 * k_mib, 1)}});
  int looks = 0;
  const std::string name = entry_id(Process::k_namespace, "outsize").hex();
  const std::function<void()> count = [&] {
    ++looks;
    local.before(FileOperation::status, "compiled/" + name, count);
  };
  local.before(FileOperation::status, "compiled/" + name, count);
  job.publish();
  EXPECT_EQ(packs().size(), 2U);
  EXPECT_EQ(looks, 5) << "its last use, its size, and three reads";
}

} // namespace
} // namespace jitstash::test
