// What a job says and does when one kind of operation fails.

#include "os/files.h"
#include "os/open_once.h"
#include "support.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using FailureTest = ClusterTest;

bool mentions(const std::vector<std::string>& messages, std::string_view text) {
  return join(messages, "\n").find(text) != std::string::npos;
}

TEST_F(FailureTest, OnlyAFullTierIsAReasonToRunGc) {
  for (const int error : {ENOSPC, EDQUOT, EIO, ENOTDIR, ELOOP, EACCES}) {
    Process job = start();
    job.put(k_sample);
    faults.fail({.error = error, .only = FileOperation::write});
    job.publish();
    faults.fail({});
    const auto problems = job.problems();
    EXPECT_TRUE(mentions(problems, "cannot write to " + tier)) << error;
    EXPECT_EQ(mentions(problems, "jitstash gc"), error == ENOSPC || error == EDQUOT) << error;
  }
}

TEST_F(FailureTest, AFetchThatCannotWriteOnTheNodeDoesNotBlameTheTier) {
  seed(k_sample);
  const Context wanted = context();
  FaultyFileSystem& node = FaultyFileSystem::below(wanted.settings.local_dir);
  Process job(node, wanted);
  node.fail({.error = ENOSPC, .only = FileOperation::rename});
  EXPECT_TRUE(job.find(k_sample).empty());
  const auto problems = job.problems();
  EXPECT_TRUE(mentions(problems, "JITSTASH_LOCAL_DIR"));
  EXPECT_FALSE(mentions(problems, "JITSTASH_PATH"));
}

TEST_F(FailureTest, EntriesStayPendingIfTheTierGoesDownWhileItIsListed) {
  Process job = start();
  job.put(k_sample);
  faults.fail({.error = ETIMEDOUT, .only = FileOperation::list});
  publish(*job.node, Merging::allowed, Retry::later);
  EXPECT_TRUE(job.node->any_tier_is_down());
  EXPECT_TRUE(has_pending(*job.node));
}

TEST_F(FailureTest, AStaleHandleCountsAsMissingOnlyIfTheFileIsGone) {
  write_file(tier + "/file", "text");
  const File file = must(faults.top().open_to_read(tier + "/file"));
  faults.fail({.error = ESTALE, .only = FileOperation::read});
  EXPECT_TRUE(failed_as(file.read(0, 1), ErrorKind::stale));
  fs::remove(tier + "/file");
  EXPECT_TRUE(failed_as(file.read(0, 1), ErrorKind::missing));
}

TEST_F(FailureTest, ANumberThatTheProgramHasReusedIsNeitherUsedNorClosed) {
  write_file(tier + "/ours", "ours");
  write_file(tier + "/theirs", "theirs");
  const int theirs = ::open((tier + "/theirs").c_str(), O_RDWR);
  std::vector<int> numbers;
  {
    const File reading = must(faults.top().open_to_read(tier + "/ours"));
    File writing = must(faults.top().create(tier + "/draft", 0600));
    numbers = {must(reading.descriptor()), must(writing.descriptor())};
    for (const int number : numbers) dup2(theirs, number);
    EXPECT_EQ(reading.read(0, 4), "ours");
    EXPECT_TRUE(failed_as(writing.write("spoilt"), ErrorKind::stale));
    EXPECT_FALSE(writing.close());
  }
  for (const int number : numbers) EXPECT_EQ(close(number), 0);
  close(theirs);
  EXPECT_EQ(read_file(tier + "/theirs"), "theirs");
}

TEST_F(FailureTest, OnlyTheFirstWhoNeedsAFileOpensIt) {
  write_file(tier + "/file", "text");
  int opens = 0;
  const auto open = [&] { return ++opens, faults.top().open_to_read(tier + "/file"); };
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(must(open_once(faults, digest(tier), tier + "/file", open))->read(0, 4), "text");
  }
  EXPECT_EQ(opens, 1);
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

TEST_F(FailureTest, ABacklogReachesASlowTierInPartsAndLeavesNoUnfinishedFile) {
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

TEST_F(FailureTest, AParentThatIsMadeIsAsOpenAsTheDirectoryAboveUnlessItIsTheUsersOwn) {
  const std::string own = std::to_string(geteuid());
  for (const auto& [above, made] : {std::pair{01777, 01777}, {0775, 01775}, {0755, 0700}}) {
    const fs::path top = temp / std::to_string(above);
    fs::create_directories(top);
    fs::permissions(top, fs::perms(above));
    umask(077);
    must(ensure_common_path(faults.top(), top / "site" / own / "deep/tier", 0700));
    umask(022);
    EXPECT_EQ(fs::status(top / "site").permissions(), fs::perms(made));
    EXPECT_EQ(fs::status(top / "site" / own).permissions(), fs::perms(0700));
    EXPECT_EQ(fs::status(top / "site" / own / "deep").permissions(), fs::perms(0700));
  }
}

TEST(Text, NothingThatSteersATerminalIsPrinted) {
  EXPECT_EQ(printable("a\x1b\xc2\x9b\x9b"
                      "\xe2\x80\xae"),
            R"(a\x1b\u009b\x9b\u202e)");
  for (const char* plain : {"Gr\xc3\xb6\xc3\x9f"
                            "e",
                            "\xe6\x97\xa5", "caf\xe9"}) {
    EXPECT_EQ(printable(plain), plain);
  }
}

} // namespace
} // namespace jitstash::test
