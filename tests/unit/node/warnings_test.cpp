#include "support.h"
#include "util/text.h"

namespace jitstash::test {
namespace {

using WarningsTest = ClusterTest;

bool mentions(const std::vector<std::string>& messages, std::string_view text) {
  return join(messages, "\n").find(text) != std::string::npos;
}

TEST_F(WarningsTest, OnlyAFullTierIsAReasonToRunGc) {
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

TEST_F(WarningsTest, AFetchThatCannotWriteOnTheNodeDoesNotBlameTheTier) {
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

} // namespace
} // namespace jitstash::test
