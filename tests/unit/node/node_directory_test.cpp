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

} // namespace
} // namespace jitstash::test
