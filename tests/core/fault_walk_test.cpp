// Each operation of a piece of work meets each fault in turn. docs/testing.md says what is proved.

#include "support.h"
#include "upkeep/eviction.h"
#include "upkeep/gc.h"
#include "upkeep/promotion.h"
#include "upkeep/verification.h"
#include "usage/usage_records.h"
#include "util/quantity.h"
#include "walking_file_system.h"

#include <fmt/format.h>
#include <unistd.h>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using Keys = std::set<std::string>;

/// Long enough to be compressed.
std::string value_for(std::string_view key) { return std::string(300, '.').append(key); }

Keys operator|(Keys one, const Keys& other) {
  one.insert(other.begin(), other.end());
  return one;
}

bool includes(const Keys& whole, const Keys& part) { return std::ranges::includes(whole, part); }

class FaultWalk : public testing::TestWithParam<Fault> {
protected:
  [[nodiscard]] Tier tier_at(const std::string& path) const { return {disk, path, trust}; }

  /// Adds a pack to the tier, and returns its file.
  fs::path add_pack(const std::string& path, const Keys& keys, Duration age = {}) const {
    const auto writer = must(TierWriter::open(tier_at(path), Process::k_namespace, {true}));
    const auto stored = must(writer.store(random_name(), [&](PackWriter& pack) -> Result<void> {
      for (const auto& key : keys) {
        TRY(pack.add(
            Record::encode({Process::k_namespace, key, {}, {}, disk.now() - age}, value_for(key))));
      }
      return {};
    }));
    return writer.directory().path_of(stored->ref.name());
  }

  /// What a reader can get from the tier. All values must be right, and by default all packs whole.
  [[nodiscard]] Keys held(const std::string& path, std::size_t most_damaged = 0) const {
    Keys keys;
    std::size_t damaged = 0;
    const auto take = [&](const Slot&, const Record& record) {
      if (record.info().namespace_name != Process::k_namespace) return;
      EXPECT_EQ(must(record.value()), value_for(record.info().key));
      keys.emplace(record.info().key);
    };
    const Tier reader = tier_at(path);
    for (const PackRef& ref : must(reader.list({})).packs) {
      damaged += must(must(open_pack(reader, ref)).for_each(take)) ? 0U : 1U;
    }
    EXPECT_LE(damaged, most_damaged);
    return keys;
  }

  void expect_no_leftovers_after_gc(const std::string& path) {
    const auto is_leftover = [](const fs::path& file) {
      return file.extension() != k_pack_suffix && file.extension() != k_usage_suffix &&
             file.filename() != "horizon" && file.filename() != k_promoted_marker;
    };
    if (std::ranges::none_of(files_in(path), is_leftover)) return;
    must(collect_garbage(tier_at(path), {k_unlimited, {}, {}}, unseen));
    for (const auto& file : files_in(path)) EXPECT_FALSE(is_leftover(file)) << file;
  }

  /// A job that uses these keys, and compiles those that miss. Returns the ones that hit.
  Keys run_job(const Keys& keys) {
    Context context{settings, {}, Run::begin(disk.now()), trust, {}};
    auto node = Node::open(disk, std::move(context));
    if (!node) return {}; // The program runs without a cache.
    (*node)->journal().start((*node)->context().run, Journal::Precision::exact);
    NamespaceCache cache(**node, Process::k_namespace);
    Keys hits;
    for (const auto& key : keys) {
      const Lookup found = cache.get_or_lock(key);
      if (found.value) {
        EXPECT_EQ(found.value->bytes(), value_for(key));
        hits.insert(key);
      } else {
        cache.put(key, value_for(key), key, {}, Reach::tiers);
      }
    }
    publish(**node, Merging::allowed);
    (*node)->journal().close();
    EXPECT_TRUE(!(*node)->any_tier_is_down() || GetParam().error == ETIMEDOUT)
        << "it waited for a whole timeout";
    return hits;
  }

  /// For each step below `struck`: begins with the shared directory as it is now and an empty node,
  /// does the `work` with the fault at that step, and calls `check`. The last round has no fault.
  void walk(const std::string& struck, const std::function<void()>& work,
            const std::function<void()>& check) {
    // Nothing in a tier is written in place, so links are as good as copies, and keep the times.
    constexpr auto k_links = fs::copy_options::recursive | fs::copy_options::create_hard_links;
    fs::create_directories(shared);
    fs::copy(shared, temp / "saved", k_links);
    int step = 0;
    for (; !HasFailure(); ++step) {
      disk.arm(GetParam(), step, struck);
      work();
      const auto path = disk.disarm();
      SCOPED_TRACE("step " + std::to_string(step) + ": " + path.value_or("no fault"));
      check();
      if (!path) break;
      fs::remove_all(shared);
      fs::copy(temp / "saved", shared, k_links);
      empty_the_node();
    }
    EXPECT_GT(step, 0);
    RecordProperty("steps", step);
  }

  /// Keeps the lock file, since each new one costs this process a descriptor.
  void empty_the_node() const {
    for (const auto& file : files_in(local)) {
      if (file.filename() != Locks::k_file) continue;
      for (const auto& entry : fs::directory_iterator(file.parent_path())) {
        if (entry.path() != file) fs::remove_all(entry);
      }
    }
  }

  /// Leaves a record, as a job that has just used the key does.
  void note_use(const std::string& path, const std::string& key) const {
    Usage usage;
    usage.last_use[entry_id(Process::k_namespace, key).low] = disk.now();
    must(leave_usage(must(TierWriter::open(tier_at(path), k_usage_directory, {})), usage, false));
  }

  void walk_a_lookup() {
    walk(
        shared, [&] { run_job(published); },
        [&] { EXPECT_EQ(run_job(published), published) << "the next job on that node"; });
  }

  TempDir temp;
  std::string shared = temp / "shared";
  std::string tier = shared + "/tier";
  std::string local = temp / "node";
  WalkingFileSystem& disk = WalkingFileSystem::make();
  Trust trust{geteuid(), geteuid()};
  Settings settings = [this] {
    Settings made;
    made.tiers = {tier};
    made.local_dir = local;
    made.timeout = 60s;
    return made;
  }();
  Progress unseen;
  const Keys published{"a", "b"};
};

using TierWalk = FaultWalk;
using ReaderWalk = FaultWalk;
using NodeWalk = FaultWalk;
using ClockWalk = FaultWalk;

TEST_P(ReaderWalk, ALookupInCopiedPacksIsRightOrAMiss) {
  for (const auto& key : published) add_pack(tier, {key});
  settings.share = ShareMode::read;
  walk_a_lookup();
}

TEST_P(ReaderWalk, ALookupByRangeInAnExportedFileIsRightOrAMiss) {
  add_pack(tier, published);
  settings.tiers = {shared + "/exported"};
  must(export_tier(tier_at(tier), settings.tiers.front(), {}, unseen));
  settings.local_max_size = 0;
  settings.share = ShareMode::read;
  walk_a_lookup();
}

TEST_P(TierWalk, APublishLeavesAWholePackOrNoneAndTheNextJobMakesItGood) {
  walk(
      shared, [&] { run_job(published); },
      [&] {
        const Keys first = held(tier);
        EXPECT_TRUE(first.empty() || first == published);
        EXPECT_EQ(run_job(published), published);
        expect_no_leftovers_after_gc(tier);
        EXPECT_EQ(held(tier), published);
      });
}

TEST_P(TierWalk, AMergeLosesNothing) {
  Keys all;
  for (int i = 0; i < 9; ++i) add_pack(tier, {*all.insert(std::to_string(i)).first});
  const auto merge = [&] {
    best_effort(
        TierWriter::open(tier_at(tier), Process::k_namespace, {}).and_then([&](const auto& own) {
          return own.compact({}, disk.now(), 1h);
        }));
  };
  walk(shared, merge, [&] {
    expect_no_leftovers_after_gc(tier);
    EXPECT_EQ(held(tier), all);
  });
  EXPECT_EQ(files_in(tier).size(), 1U);
}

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
    request.elsewhere = History::read({std::make_shared<const Tier>(tier_at(other))}, true, 60s);
    const auto outcome = collect_garbage(tier_at(tier), request, unseen);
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
    best_effort(keep_within(tier_at(tier), size, {}, disk.now(), 1h, deadline_in(60s)));
  };
  walk(shared, evict, [&] { EXPECT_TRUE(includes(held(tier), staying)); });
  EXPECT_FALSE(includes(held(tier), old));
}

TEST_P(ClockWalk, GcOnANodeThatIsAheadLeavesLiveUnfinishedFilesAndNewEntries) {
  add_pack(tier, {"old"}, 100h);
  const fs::path unfinished = add_pack(tier, published).replace_extension(k_unfinished_suffix);
  write_file(unfinished, "");
  disk.skew_clock(50h);
  walk(
      shared, [&] { best_effort(collect_garbage(tier_at(tier), {k_unlimited, 10h, 1h}, unseen)); },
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
      shared, [&] { best_effort(collect_garbage(tier_at(tier), {k_unlimited, 10h, 1h}, unseen)); },
      [&] { EXPECT_TRUE(includes(held(tier), published)); });
  EXPECT_EQ(held(tier), published);
}

TEST_P(TierWalk, APromotionLosesNothingAndIsWholeIfItSaysSo) {
  const std::string to = shared + "/promoted";
  add_pack(tier, published);
  add_pack(to, {"a", "earlier"});
  const Keys all = published | Keys{"earlier"};
  bool succeeded = false;
  const auto work = [&] {
    const auto outcome = promote(tier_at(tier), to, {}, unseen);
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
  const auto work = [&] { best_effort(export_tier(tier_at(tier), file, {}, unseen)); };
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
      shared, [&] { best_effort(verify(tier_at(tier), true, unseen)); },
      [&] { EXPECT_EQ(held(tier, 1), published); });
  EXPECT_EQ(held(tier), published);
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

const Fault k_eio{"EIO", Fault::Kind::error, EIO};
const Fault k_estale{"ESTALE", Fault::Kind::error, ESTALE};
const Fault k_eacces{"EACCES", Fault::Kind::read_error, EACCES};
const Fault k_eloop{"ELOOP", Fault::Kind::read_error, ELOOP};
const Fault k_timeout{"ETIMEDOUT", Fault::Kind::read_error, ETIMEDOUT};
const Fault k_short_write{"ShortWrite", Fault::Kind::short_write};
const Fault k_crash{"Crash", Fault::Kind::crash};

INSTANTIATE_TEST_SUITE_P(, TierWalk,
                         testing::Values(k_eio, k_estale, k_eacces, k_eloop, k_timeout,
                                         k_short_write, k_crash,
                                         Fault{"ENOSPC", Fault::Kind::fills_up, ENOSPC},
                                         Fault{"EDQUOT", Fault::Kind::error, EDQUOT},
                                         Fault{"LostReply", Fault::Kind::lost_reply}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, ClockWalk, testing::Values(k_eio), testing::PrintToStringParamName());
// A lookup writes only on the node.
INSTANTIATE_TEST_SUITE_P(, ReaderWalk,
                         testing::Values(k_eio, k_estale, k_eacces, k_eloop, k_timeout, k_crash),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, NodeWalk,
                         testing::Values(k_eio, k_short_write, k_crash,
                                         Fault{"Full", Fault::Kind::fills_up, ENOSPC},
                                         Fault{"Deleted", Fault::Kind::deleted}),
                         testing::PrintToStringParamName());

} // namespace
} // namespace jitstash::test
