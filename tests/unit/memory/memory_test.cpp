#include "support.h"

#include "config/capacity.h"
#include "memory/shared_claims.h"
#include "os/group_file.h"

#include <fmt/format.h>
#include <jitstash/memory_cache.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <random>
#include <thread>

namespace jitstash::test {
namespace {

using memory::GroupMemory;
using memory::SharedClaims;

constexpr std::uint64_t k_overhead = 256;

class MemoryTest : public testing::Test {
protected:
  void TearDown() override { EXPECT_EQ(memory_usage(), 0U); }
};

void fill(const MemoryCache& cache, int count) {
  for (int i = 0; i < count; ++i) cache.put(std::to_string(i), std::string(1000, 'x'));
}

TEST_F(MemoryTest, ANameOpensTheSameCacheWithTheSmallestLimit) {
  set_memory_limit(k_mib);
  const MemoryCache first("name", 100'000);
  fill(first, 50);
  const MemoryCache smaller("name", 13'000);
  const MemoryCache larger("name", 900'000);
  EXPECT_EQ(larger.stats().limit, 13'000U);
  EXPECT_EQ(first.stats().entries, 10U);
  EXPECT_EQ(first.stats().evictions, 40U);
  EXPECT_TRUE(MemoryCache("name").get("49"));
  EXPECT_FALSE(first.get("0"));
  EXPECT_FALSE(MemoryCache("other").contains("49"));
  EXPECT_EQ(std::pair(smaller.stats().hits, smaller.stats().misses), std::pair(1UL, 1UL));
}

TEST_F(MemoryTest, AValueOverALimitEvictsNothingButItsKeysOldValue) {
  set_memory_limit(20'000);
  for (const std::uint64_t limit : {15'000UL, MemoryCache::k_no_limit}) {
    const MemoryCache cache("cache", limit);
    fill(cache, 10);
    EXPECT_FALSE(cache.put("3", std::string(std::min(limit, memory_limit()), 'x')));
    EXPECT_FALSE(cache.contains("3"));
    EXPECT_EQ(cache.stats().entries, 9U);
  }
  EXPECT_FALSE(MemoryCache("off", 0).put("", ""));
}

TEST_F(MemoryTest, ValuesOutliveTheirEntriesAndTheirThreads) {
  set_memory_limit(k_mib);
  std::vector<MemoryCache::Value> values; // More than a thread has pins for.
  std::thread([&] {
    const MemoryCache cache("cache");
    fill(cache, 10);
    for (int i = 0; i < 30; ++i) values.push_back(cache.get(std::to_string(i % 10)));
  }).join();
  values[0] = std::move(values[29]);
  values.pop_back();
  for (const auto& value : values) EXPECT_EQ(*value, std::string(1000, 'x'));
}

struct ModelledCache {
  MemoryCache cache;
  Entries latest; ///< What each key was last given. The cache holds some of it.

  /// Also forgets what has been evicted, which must then stay away.
  std::uint64_t checked_bytes() {
    std::erase_if(latest, [&](const auto& entry) { return !cache.contains(entry.first); });
    std::uint64_t bytes = 0;
    for (const auto& [key, value] : latest) bytes += k_overhead + key.size() + value.size();
    EXPECT_EQ(cache.stats().entries, latest.size());
    EXPECT_EQ(cache.stats().bytes, bytes);
    EXPECT_LE(bytes, cache.stats().limit);
    return bytes;
  }
};

TEST_F(MemoryTest, RandomOperationsAgreeWithAModel) {
  std::mt19937 random(5); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  set_memory_limit(30'000);
  std::map<std::string, ModelledCache> models;
  for (int step = 0; step < 5000 && !HasFailure(); ++step) {
    const std::string name = std::to_string(random() % 4);
    const std::string key = std::to_string(random() % 30);
    auto& [cache, latest] =
        models.emplace(name, ModelledCache{MemoryCache(name), {}}).first->second;
    if (const auto action = random() % 100; action < 50) {
      const std::string value(16 + random() % 3000, static_cast<char>(step));
      const std::uint64_t size = k_overhead + key.size() + value.size();
      const bool fits = size <= std::min(cache.stats().limit, memory_limit());
      EXPECT_EQ(cache.put(key, latest[key] = value), fits);
      EXPECT_EQ(cache.contains(key), fits);
    } else if (action < 85) {
      const auto value = cache.get(key);
      EXPECT_EQ(value ? *value : "miss", latest.contains(key) ? latest[key] : "miss");
    } else if (action < 94) {
      EXPECT_EQ(cache.erase(key), latest.erase(key) == 1);
    } else if (action < 97) {
      cache.resize(random() % 30'000);
    } else if (action < 99) {
      set_memory_limit(random() % 50'000);
    } else {
      models.erase(name);
    }
    std::uint64_t sum = 0;
    for (auto& [ignored, model] : models) sum += model.checked_bytes();
    EXPECT_EQ(memory_usage(), sum) << "at step " << step;
    EXPECT_LE(sum, memory_limit());
  }
}

constexpr std::uint64_t k_contested_budget = 60'000;

/// Returns its hits.
std::uint64_t contend(unsigned seed) {
  std::mt19937 random(seed);
  std::uint64_t hits = 0;
  MemoryCache::Value held;
  for (int step = 0; step < 4000; ++step) {
    const std::string name = std::to_string(random() % 4); // Nobody keeps "3" open.
    const std::string key = std::to_string(random() % 30);
    const MemoryCache cache(name);
    if (const auto action = random() % 100; action < 35) {
      cache.put(key, name + key + ':' + std::string(random() % 2000, 'x'));
    } else if (action < 92) {
      auto value = cache.get(key);
      if (!value) continue;
      EXPECT_TRUE(value->starts_with(name + key + ':'));
      EXPECT_TRUE(!held || held->find(':') != std::string::npos);
      held = std::move(value);
      if (name != "3") ++hits;
    } else if (action < 97) {
      cache.erase(key);
    } else if (action < 99) {
      cache.resize(random() % k_contested_budget);
    } else {
      set_memory_limit(random() % k_contested_budget);
    }
    EXPECT_LE(memory_usage(), k_contested_budget);
  }
  return hits;
}

TEST_F(MemoryTest, EightThreadsStayWithinTheBudgetAndReadWhatWasStored) {
  set_memory_limit(k_contested_budget);
  const std::array caches{MemoryCache("0"), MemoryCache("1"), MemoryCache("2")};
  std::atomic<std::uint64_t> hits = 0;
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (unsigned seed = 0; seed < 8; ++seed)
    threads.emplace_back([&, seed] { hits += contend(seed); });
  threads.clear();
  const auto sum = [&](auto field) {
    return caches[0].stats().*field + caches[1].stats().*field + caches[2].stats().*field;
  };
  EXPECT_GT(hits, 1000U);
  EXPECT_EQ(sum(&MemoryCache::Stats::hits), hits);
  EXPECT_EQ(sum(&MemoryCache::Stats::bytes), memory_usage());
  EXPECT_LE(memory_usage(), memory_limit());
}

TEST_F(MemoryTest, AParentAndItsChildSplitTheBudgetUntilTheChildEnds) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer lets no child of a threaded process start a thread";
#endif
  set_memory_limit(k_mib);
  const MemoryCache cache("cache");
  fill(cache, 1000);
  std::latch reading(1);
  const std::jthread reader([&](const std::stop_token& stop) {
    static_cast<void>(cache.contains("0"));
    reading.count_down();
    while (!stop.stop_requested()) static_cast<void>(cache.contains("0"));
  });
  reading.wait();
  const auto is_half = [] { return k_mib / 2 - memory_usage() < 2000; };
  const pid_t child = fork();
  if (child == 0) {
    const bool inherited = is_half() && cache.get("999");
    fill(cache, 2000);
    _exit(inherited && is_half() ? 0 : 1);
  }
  EXPECT_TRUE(is_half());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  fill(cache, 2000);
  EXPECT_GT(memory_usage(), k_mib - 2000);
}

/// Returns a new member of the group whose file is open in `first`.
SharedClaims member_beside(const SharedClaims& first, std::uint64_t limit) {
  return {must(GroupMemory::adopt(dup(first.memory()->descriptor()))), limit};
}

TEST(SharedClaims, ClaimsNeverAddUpToMoreThanTheLimit) {
  const SharedClaims first(must(GroupMemory::adopt(create_group_file())), 1000);
  std::atomic<std::uint64_t> held = 0;
  std::atomic<std::uint64_t> granted = 0;
  std::vector<std::jthread> members;
  members.reserve(4);
  for (int member = 0; member < 4; ++member) {
    members.emplace_back([&] {
      SharedClaims claims = member_beside(first, 999'999);
      for (int step = 0; step < 20'000; ++step) {
        const std::uint64_t bytes = claims.claim(700);
        granted += bytes;
        ASSERT_LE(held += bytes, 1000U);
        held -= bytes;
        claims.claim(0);
      }
    });
  }
  members.clear();
  EXPECT_GT(granted, 0U);
}

TEST(SharedClaims, TheClaimOfAMemberThatEndedIsFreed) {
  SharedClaims first(must(GroupMemory::adopt(create_group_file())), 1000);
  SharedClaims second = member_beside(first, 5000);
  EXPECT_EQ(second.claim(800), 800U);
  first.reap();
  EXPECT_EQ(std::pair(first.members(), first.claim(800)), std::pair(2U, 200UL));
  second.leave();
  SharedClaims::hand_over(first.reserve_row()); // As after a fork() that failed.
  first.reap();
  EXPECT_EQ(std::pair(first.members(), first.claim(800)), std::pair(1U, 800UL));
}

TEST(SharedClaims, WithNoFileOnlyTheFirstProcessHasARow) {
  SharedClaims alone(GroupMemory::alone(), 1000);
  EXPECT_EQ(alone.claim(2000), 1000U);
  alone.take_over(alone.reserve_row());
  EXPECT_EQ(alone.claim(1), 0U);
}

std::uint64_t usable_memory_with(const Entries& files) {
  const TempDir root;
  for (const auto& [name, text] : files) {
    fs::create_directories(fs::path(root / name).parent_path());
    write_file(root / name, text);
  }
  return usable_memory(FileSystem::real(), root / "");
}

TEST(Capacity, IsTheLowestLimitOfTheCgroupAndThoseAboveIt) {
  EXPECT_EQ(usable_memory_with({
                {"proc/self/cgroup", "0::/job/step/task\n"},
                {"proc/self/mountinfo", "30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"},
                {"cg/job/step/task/memory.max", "max\n"},
                {"cg/job/step/memory.max", "9000\n"},
                {"cg/job/memory.max", "7000\n"},
                {"cg/other/memory.max", "1\n"},
            }),
            7000U);
  EXPECT_EQ(usable_memory_with({
                {"proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/a/b\n0::/\n"},
                {"proc/self/mountinfo", "40 36 0:36 /docker/a /mem rw - cgroup cgroup rw,memory\n"},
                {"mem/memory.limit_in_bytes", "9223372036854771712\n"},
                {"mem/b/memory.limit_in_bytes", "5000\n"},
            }),
            5000U);
  EXPECT_GT(usable_memory_with({}), 100 * k_mib);
}

TEST(Capacity, TheRanksOfANodeSplitAPercentageButNotASize) {
  const std::vector<std::pair<int, Variables>> cases{
      {1, {}},
      {1, {{"SLURM_JOB_ID", "7"}, {"SLURM_TASKS_PER_NODE", "8"}}},
      {8, {{"SLURM_STEP_ID", "0"}, {"SLURM_TASKS_PER_NODE", "8(x2)"}}},
      {4, {{"SLURM_STEP_TASKS_PER_NODE", "4(x3),2"}, {"SLURM_NODEID", "2"}}},
      {2, {{"SLURM_STEP_TASKS_PER_NODE", "4(x3),2"}, {"SLURM_NODEID", "3"}}},
      {8, {{"SLURM_STEP_TASKS_PER_NODE", "1(x2)"}, {"LOCAL_WORLD_SIZE", "8"}}},
      {4, {{"FLUX_JOB_SIZE", "7"}, {"FLUX_JOB_NNODES", "2"}}},
      {2, {{"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}},
      {2, {{"MPI_LOCALNRANKS", "2"}}},
      {2, {{"PMI_LOCAL_SIZE", "2"}}},
      {1, {{"MPI_LOCALNRANKS", "-3"}, {"SLURM_STEP_TASKS_PER_NODE", "(x"}}},
  };
  FileSystem& real = FileSystem::real();
  for (const auto& [ranks, variables] : cases) {
    const Environment environment{variables, "/"};
    EXPECT_EQ(limit_in_bytes({}, real, environment),
              usable_memory(real) / 4 / static_cast<unsigned>(ranks));
    EXPECT_EQ(limit_in_bytes({1234}, real, environment), 1234U);
  }
}

} // namespace
} // namespace jitstash::test
