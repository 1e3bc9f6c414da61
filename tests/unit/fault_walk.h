#pragma once

// Each operation of a piece of work meets each fault in turn. docs/testing.md says what is proved.

#include "support.h"
#include "tier/open_tier.h"
#include "tier/posix/layout.h"
#include "upkeep/gc.h"
#include "usage/usage_records.h"
#include "util/quantity.h"
#include "walking_file_system.h"

#include <unistd.h>

namespace jitstash::test {

using namespace std::chrono_literals;
using Keys = std::set<std::string>;

/// Returns a value that is long enough to be compressed.
inline std::string value_for(std::string_view key) { return std::string(300, '.').append(key); }

inline Keys operator|(Keys one, const Keys& other) {
  one.insert(other.begin(), other.end());
  return one;
}

inline bool includes(const Keys& whole, const Keys& part) {
  return std::ranges::includes(whole, part);
}

class FaultWalk : public testing::TestWithParam<Fault> {
protected:
  [[nodiscard]] std::shared_ptr<const Tier> tier_at(const std::string& path) const {
    return open_tier(path, trust, disk);
  }

  /// Adds a pack to the tier, and returns its file.
  fs::path add_pack(const std::string& path, const Keys& keys, Duration age = {}) const {
    const auto writer = must(tier_at(path)->open_writer(Process::k_namespace, {true}));
    const auto stored = must(writer->store(random_name(), [&](PackWriter& pack) -> Result<void> {
      for (const auto& key : keys) {
        TRY(pack.add(
            Record::encode({Process::k_namespace, key, {}, {}, disk.now() - age}, value_for(key))));
      }
      return {};
    }));
    return fs::path(writer->path()) / stored->ref.name();
  }

  /// Returns what a reader can get from the tier. All values must be right, and by default all
  /// packs whole.
  [[nodiscard]] Keys held(const std::string& path, std::size_t most_damaged = 0) const {
    Keys keys;
    std::size_t damaged = 0;
    const auto take = [&](const Slot&, const Record& record) {
      if (record.info().namespace_name != Process::k_namespace) return;
      EXPECT_EQ(must(record.value()), value_for(record.info().key));
      keys.emplace(record.info().key);
    };
    const auto reader = tier_at(path);
    for (const PackRef& ref : must(reader->list({})).packs) {
      damaged += must(must(open_pack(*reader, ref)).for_each(take)) ? 0U : 1U;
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
    must(collect_garbage(*tier_at(path), {k_unlimited, {}, {}}, unseen));
    for (const auto& file : files_in(path)) EXPECT_FALSE(is_leftover(file)) << file;
  }

  /// Runs a job that uses these keys, and compiles those that miss. Returns the ones that hit.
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
        cache.put({key, value_for(key), key}, Reach::tiers);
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
    must(leave_usage(*must(tier_at(path)->open_own_usage({})), usage, false));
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

} // namespace jitstash::test
