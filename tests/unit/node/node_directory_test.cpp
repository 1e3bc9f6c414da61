#include "node/local_disk_usage.h"
#include "support.h"

#include <unistd.h>

namespace jitstash::test {
namespace {

using NodeDirectoryTest = ClusterTest;

TEST_F(NodeDirectoryTest,
       ANodeDirectoryThatOthersCouldWriteIsClosedAndLosesWhatTheyCouldHaveChanged) {
  const Context wanted = context();
  const fs::path own = wanted.settings.local_dir + "/jitstash-" + std::to_string(geteuid());
  for (const char* name : {"old/open", "old/closed"}) write_file(own / name, "code");
  for (const auto& path : {own, own / "old", own / "old/open"})
    fs::permissions(path, fs::perms::all);
  must(Node::open(faults, wanted));
  EXPECT_EQ(files_in(own / "old"), std::vector{own / "old/closed"});
  EXPECT_EQ(fs::status(own).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(own / "old").permissions(), fs::perms(0700));
}

TEST_F(NodeDirectoryTest, AReplacementThatFailsAtAnyStepLeavesTheOldFileOrTheNew) {
  FaultyFileSystem& local = FaultyFileSystem::below(temp / "node-one");
  const auto node = must(Node::open(local, context("one")));
  const NodeDirectory& directory = node->directory();
  must(directory.replace("a/file", "first"));
  local.fail({});
  must(directory.replace("a/file", "old"));
  EXPECT_TRUE(files_in(temp / "node-one", ".tmp").empty());
  // EINVAL is also the answer of a file system that cannot exchange names.
  for (int step = 0, steps = local.steps(); step < steps; ++step) {
    local.fail({.step = step, .error = EINVAL, .after_effect = false, .only = {}});
    const bool is_replaced = directory.replace("a/file", "new").has_value();
    local.fail({});
    EXPECT_EQ(directory.read("a/file"), is_replaced ? "new" : "old") << step;
    EXPECT_TRUE(is_replaced || step < steps - 2) << "a rename stands in for the exchange";
    must(directory.replace("a/file", "old"));
  }
}

TEST_F(NodeDirectoryTest, ManyHitsRenewTheLooseEntriesAmongThemAndTryNoOthers) {
  FaultyFileSystem& local = FaultyFileSystem::below(temp / "node-one");
  Process process(local, context("one"));
  process.put(k_sample);
  std::set<Digest> ids{entry_id(Process::k_namespace, "a")};
  for (int i = 0; i < 2000; ++i) ids.insert(digest(std::to_string(i)));
  local.advance_clock(std::chrono::hours(2));
  local.fail({});
  note_use(process.node->directory(), Process::k_namespace, ids);
  EXPECT_LT(local.count(FileOperation::open), 10);
  const LooseEntries loose(process.node->shared_directory(),
                           node_path::compiled(Process::k_namespace));
  const Time between = local.now() - std::chrono::hours(1);
  EXPECT_GT(loose.last_use(entry_id(Process::k_namespace, "a")), between);
  EXPECT_LT(loose.last_use(entry_id(Process::k_namespace, "b")), between);
}

} // namespace
} // namespace jitstash::test
