#include "memory/shared_chunks.h"
#include "os/group_file.h"
#include "support.h"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using memory::ChunkTable;
using memory::SharedChunks;

/// A member of a new group, with one handle of one volume.
class ChunkMember {
public:
  explicit ChunkMember(std::uint64_t limit)
      : claims(must(memory::GroupMemory::adopt(create_group_file())), limit) {
    handle.account = {{'h'}, SharedChunks::now(), k_unlimited, 0, getpid(), {}, {}};
  }

  void put(const std::string& key, std::string_view bytes) {
    memory::ChunkFacts facts{};
    facts.key.assign(key);
    facts.read_began = SharedChunks::now();
    chunks.put(handle, facts, bytes, facts.read_began);
  }

  std::optional<std::string> get(const std::string& key) {
    std::string bytes;
    const memory::Identity variant{};
    const bool is_hit = chunks.get(handle, &variant, key, [&](const memory::ChunkFacts& chunk) {
      bytes.resize(chunk.size);
      return bytes.data();
    });
    return is_hit ? std::optional(bytes) : std::nullopt;
  }

  void outdate(std::string_view key) { chunks.outdate(handle.volume, {&key, 1}, 0); }

  /// Returns the memory that the kernel has given to the file.
  [[nodiscard]] std::uint64_t resident() const {
    struct stat status{};
    fstat(claims.memory()->descriptor(), &status);
    return 512 * static_cast<std::uint64_t>(status.st_blocks);
  }

  memory::SharedClaims claims;
  MemoryCounters counters;
  SharedChunks chunks{claims, counters, 1ms};
  memory::ChunkHandle handle{7};
};

TEST(SharedChunks, RandomWorkAgreesWithAMapAndWithTheKernelsCountOfPages) {
  constexpr std::uint64_t k_limit = k_mib;
  ChunkMember member(k_limit);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  Entries stored;
  int hits = 0;
  for (unsigned step = 0; step < 4000; ++step) {
    const std::string key = fmt::format("{}/{}", random() % 3, random() % 100);
    const auto action = random() % 1000;
    if (const auto found = member.get(key)) {
      ASSERT_EQ(*found, stored.at(key));
      ++hits;
    } else if (action < 900) {
      const std::array<std::size_t, 4> sizes{0, random() % 300, 8192, random() % 40'000};
      member.put(key, stored[key] = noise(sizes.at(random() % 4), step));
    }
    if (action >= 900) {
      const std::string gone = action < 998 ? key : key.substr(0, 2);
      member.outdate(gone);
      std::erase_if(stored, [&](const auto& one) {
        return action < 998 ? one.first == gone : one.first.starts_with(gone);
      });
    }
    ASSERT_LE(member.claims.held_by_chunks(), k_limit);
  }
  EXPECT_GT(hits, 1000);
  const std::uint64_t slots =
      member.chunks.holdings(member.handle).count * sizeof(memory::ChunkSlot);
  const std::uint64_t pages = member.claims.held_by_chunks() - slots;
  const std::uint64_t before = member.resident();
  member.chunks.clear_account(member.handle, true);
  EXPECT_EQ(std::pair(before - member.resident(), member.claims.held_by_chunks()),
            std::pair(pages, 0UL));
}

TEST(SharedChunks, SmallChunksSharePagesAlsoAfterMuchEviction) {
  ChunkMember member(k_mib);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  for (int step = 0; step < 10'000; ++step) {
    const auto number = static_cast<unsigned>(random() % (1 + (random() % 2000)));
    const std::string bytes = std::to_string(number) + std::string(2200, 'x');
    ASSERT_EQ(member.get(std::to_string(number)).value_or(bytes), bytes);
    member.put(std::to_string(number), bytes);
  }
  EXPECT_GT(member.chunks.charged(), 9 * k_mib / 10);
}

TEST(SharedChunks, TheSlotsOfTinyChunksDoNotOutgrowTheLimit) {
  ChunkMember member(4 * k_mib);
  for (int i = 0; i < 10'000; ++i) member.put(std::to_string(i), "tiny");
  for (int i = 0; i < 100; ++i)
    member.put(fmt::format("large {}", i), std::string(128 * k_kib, 'x'));
  EXPECT_LT(member.resident(), 5 * k_mib);
}

TEST(SharedChunks, UnderAFileSizeLimitTheyGoOnFromTheFront) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{2 * k_mib, 2 * k_mib};
    setrlimit(RLIMIT_FSIZE, &limit);
    ChunkMember member(256 * k_kib);
    for (unsigned i = 0; i < 100; ++i) {
      member.put(std::to_string(i), noise(100'000, i));
      if (member.get(std::to_string(i)) != noise(100'000, i)) _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

/// Stops a forked member after each instruction that changes the shared memory, and then lets it go
/// on or kills it.
class InstructionWalk {
public:
  static constexpr std::size_t k_size = 5000;

  InstructionWalk() {
    for (unsigned i = 0; i < 6; ++i) {
      m_member.put(key_of(i), noise(k_size, i));
      if (i % 2 == 0) m_member.get(key_of(i));
    }
    start();
  }
  InstructionWalk(InstructionWalk&&) = delete;
  ~InstructionWalk() { end(SIGKILL); }

  /// Runs one instruction. Returns false once the child has done its work.
  bool step() {
    int status = 0;
    ptrace(PTRACE_SINGLESTEP, m_child, nullptr, nullptr);
    waitpid(m_child, &status, 0);
    return WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP;
  }

  /// Returns the header's counts, the slots, and what shows a change of pages.
  [[nodiscard]] std::string state() const {
    const auto& memory = *m_member.claims.memory();
    const auto& header = memory.part<memory::ChunkHeader>(memory::GroupMemory::k_chunks_at);
    std::string bytes(reinterpret_cast<const char*>(&header),
                      offsetof(memory::ChunkHeader, chunk_written));
    std::string slots(16 * sizeof(memory::ChunkSlot), '\0');
    EXPECT_GT(pread(m_member.claims.memory()->descriptor(), slots.data(), slots.size(),
                    ChunkTable::k_slots_at),
              0);
    return bytes + slots + std::to_string(m_member.resident());
  }

  void end(int signal) {
    if (m_child == 0) return;
    if (signal == SIGKILL) kill(m_child, signal);
    int status = 0;
    do {
      ptrace(PTRACE_CONT, m_child, nullptr, nullptr);
    } while (waitpid(m_child, &status, 0) == m_child && WIFSTOPPED(status));
    m_child = 0;
  }

  /// The others read, store and write while the child is stopped.
  void use_beside_it() {
    EXPECT_GE(count_right(), 2);
    m_member.put(key_of(20), noise(k_size, 20));
    m_member.outdate(key_of(4));
    EXPECT_FALSE(m_member.get(key_of(4)));
  }

  /// The memory must be as good as new, with no page lost.
  void expect_sound(bool was_written) {
    m_member.put(key_of(30), noise(k_size, 30));
    EXPECT_EQ(m_member.get(key_of(30)), noise(k_size, 30));
    EXPECT_GE(count_right(), was_written ? 1 : 3);
    EXPECT_TRUE(!was_written || !m_member.get(key_of(4)));
    EXPECT_LE(m_member.claims.held_by_chunks(), k_limit);
    m_member.chunks.shrink(0);
    EXPECT_EQ(m_member.resident(), m_empty);
  }

private:
  static constexpr std::uint64_t k_limit = 40'000;

  static std::string key_of(unsigned number) { return "scale/" + std::to_string(number); }

  int count_right() {
    int hits = 0;
    for (const unsigned i : {0U, 1U, 2U, 3U, 4U, 5U, 10U, 20U, 30U}) {
      const auto found = m_member.get(key_of(i));
      EXPECT_TRUE(!found || found == noise(k_size, i));
      hits += found ? 1 : 0;
    }
    return hits;
  }

  static std::uint64_t empty_size(ChunkMember& member) {
    member.put("first", {});
    member.outdate("first");
    return member.resident();
  }

  /// The child stores a chunk, for which it must evict, and then outdates another.
  void start() {
    const std::string bytes = noise(k_size, 10);
    const std::string stored = key_of(10);
    const std::string written = key_of(5);
    m_child = fork();
    if (m_child == 0) {
      m_member.put(stored,
                   std::string(k_limit, 'x')); // This one is refused, and does the first-time work.
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      kill(getpid(), SIGSTOP);
      m_member.put(stored, bytes);
      m_member.outdate(written);
      kill(getpid(), SIGSTOP);
      _exit(0);
    }
    waitpid(m_child, nullptr, 0);
  }

  ChunkMember m_member{k_limit};
  std::uint64_t m_empty = empty_size(m_member);
  pid_t m_child = 0;
};

TEST(SharedChunksWalk, AMemberThatIsKilledOrStoppedAtAnyInstructionDamagesNothing) {
  if (sysconf(_SC_PAGESIZE) != 4096) GTEST_SKIP() << "the walk's sizes are for pages of 4 KiB";
  std::vector<int> changes;
  {
    InstructionWalk walk;
    std::string before = walk.state();
    for (int steps = 1; walk.step(); ++steps) {
      if (std::string now = walk.state(); now != before) {
        changes.push_back(steps);
        before = std::move(now);
      }
    }
  }
  ASSERT_GT(changes.size(), 50U);
  RecordProperty("points", fmt::format("{} in {} instructions", changes.size(), changes.back()));
  // Each point costs all the steps up to it. `make test-faults` takes them all, in an optimised
  // build.
  const std::size_t stride = std::getenv("EACH_CALL_IN_TURN") != nullptr ? 1 : changes.size() / 4;
  for (std::size_t point = stride / 2; point < changes.size(); point += stride) {
    const int steps = changes[point];
    for (const int signal : {SIGKILL, SIGCONT}) {
      SCOPED_TRACE(fmt::format("signal {} after {} instructions", signal, steps));
      InstructionWalk walk;
      for (int i = 0; i < steps && walk.step(); ++i) continue;
      if (signal == SIGCONT) walk.use_beside_it();
      walk.end(signal);
      walk.expect_sound(signal == SIGCONT);
      if (HasFailure()) return;
    }
  }
}

} // namespace
} // namespace jitstash::test
