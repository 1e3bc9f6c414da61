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

TEST(JobTest, EachLauncherGivesTheRankTheLocalRankAndTheRanksOnTheNode) {
  // Each is the second of four ranks on the second node.
  for (const Variables& variables : std::vector<Variables>{
           {{"SLURM_PROCID", "5"},
            {"SLURM_LOCALID", "1"},
            {"SLURM_NODEID", "1"},
            {"SLURM_STEP_TASKS_PER_NODE", "4(x2),1"}},
           {{"PALS_RANKID", "5"},
            {"PALS_LOCAL_RANKID", "1"},
            {"PALS_LOCAL_SIZE", "4"},
            {"PALS_NODEID", "1"}},
           {{"JSM_NAMESPACE_RANK", "5"},
            {"JSM_NAMESPACE_LOCAL_RANK", "1"},
            {"JSM_NAMESPACE_LOCAL_SIZE", "4"}},
           {{"FLUX_TASK_RANK", "5"},
            {"FLUX_TASK_LOCAL_ID", "1"},
            {"FLUX_JOB_SIZE", "8"},
            {"FLUX_JOB_NNODES", "2"}},
           {{"OMPI_COMM_WORLD_RANK", "5"},
            {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
            {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
            {"SLURM_NODEID", "0"}},
           {{"PMI_RANK", "5"}, {"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "4"}},
           {{"TORCHELASTIC_RUN_ID", "x"},
            {"RANK", "5"},
            {"LOCAL_RANK", "1"},
            {"LOCAL_WORLD_SIZE", "4"},
            {"GROUP_RANK", "1"},
            {"SLURM_PROCID", "1"},
            {"SLURM_LOCALID", "0"}},
       }) {
    SCOPED_TRACE(testing::PrintToString(variables));
    const Job job = Job::detect({variables, ""});
    EXPECT_EQ(job.rank, "5");
    EXPECT_EQ(job.ranks_on_node, 4);
    EXPECT_FALSE(job.first_on_node);
    EXPECT_FALSE(job.on_first_node);
  }
}

TEST(JobTest, APodOfAnIndexedJobIsANode) {
  const Job job =
      Job::detect({{{"KUBERNETES_SERVICE_HOST", "x"}, {"JOB_COMPLETION_INDEX", "2"}}, ""});
  EXPECT_EQ(job.rank, "2");
  EXPECT_FALSE(job.on_first_node);
  EXPECT_TRUE(job.first_on_node);
}

TEST(JobTest, TheLaunchesOfOneFluxInstanceAreStepsOfOneJob) {
  const auto at = [](const char* path) {
    return Job::detect({{{"FLUX_JOB_ID", "x"},
                         {"FLUX_JOB_ID_PATH", path},
                         {"FLUX_JOB_NNODES", "2"},
                         {"FLUX_JOB_TMPDIR", "/t"},
                         {"SLURM_JOB_ID", "7"}},
                        ""});
  };
  EXPECT_EQ(at("/fA/fB").id, at("/fA/fC").id);
  EXPECT_NE(at("/fA/fB").step, at("/fA/fC").step);
  EXPECT_NE(at("/fA").id, at("/fB").id);
  EXPECT_EQ(at("/fA").count_allocated_nodes(FileSystem::real()), 2);
  EXPECT_EQ(at("/fA/fB").count_allocated_nodes(FileSystem::real()), 0);
  EXPECT_EQ(at("/fA").scratch, "/t");
  EXPECT_EQ(at("/fA/fB").scratch, "");
}

TEST(JobTest, AllComponentsAndAllHostsCount) {
  const TempDir temp;
  write_file(temp / "hosts", "a\na\nb\nc\nb\n");
  for (const Variables& variables : std::vector<Variables>{
           {{"PBS_JOBID", "7.s"}, {"PBS_NODEFILE", temp / "hosts"}},
           {{"LSB_JOBID", "7"}, {"LSB_DJOB_HOSTFILE", temp / "hosts"}},
           {{"SLURM_JOB_ID", "7"},
            {"SLURM_JOB_NUM_NODES", "1"},
            {"SLURM_HET_SIZE", "2"},
            {"SLURM_JOB_NUM_NODES_HET_GROUP_0", "1"},
            {"SLURM_JOB_NUM_NODES_HET_GROUP_1", "2"}},
       }) {
    EXPECT_EQ(Job::detect({variables, ""}).count_allocated_nodes(FileSystem::real()), 3);
  }
}

} // namespace
} // namespace jitstash::test
