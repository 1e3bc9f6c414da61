#include "os/job.h"
#include "support.h"

namespace jitstash::test {
namespace {

TEST(JobTest, ARequeuedJobIsAnotherJob) {
  Environment slurm{{{"SLURM_JOB_ID", "7"}, {"SLURM_NODEID", "1"}, {"SLURM_PROCID", "5"}}, ""};
  const Job first = Job::detect(slurm);
  EXPECT_FALSE(first.on_first_node);
  EXPECT_EQ(first.rank, "5");
  slurm.variables["SLURM_RESTART_COUNT"] = "1";
  EXPECT_NE(Job::detect(slurm).id, first.id);
}

TEST(JobTest, ARunNeverStartsInThisNodesFuture) {
  FileSystem& real = FileSystem::real();
  const auto ahead = jitstash::Run::begin(real.now() + std::chrono::minutes(1));
  EXPECT_LE(jitstash::Run::of_process(real, {{{jitstash::Run::k_variable, ahead.id}}, ""}).start,
            real.now());
}

TEST(JobTest, TheInnermostLauncherGivesTheRank) {
  EXPECT_EQ(Job::detect({{{"SLURM_PROCID", "0"}, {"PMI_RANK", "3"}, {"RANK", "9"}}, ""}).rank, "3");
}

} // namespace
} // namespace jitstash::test
