#include "launcher/command_line.h"
#include "support.h"
#include "util/text.h"

namespace jitstash::test {
namespace {

CommandLine read_command(std::string_view text, const Variables& variables = {}) {
  std::vector<std::string> words = split(text, ' ');
  std::vector<char*> pointers;
  pointers.reserve(words.size());
  for (auto& word : words) pointers.push_back(word.data());
  return CommandLine::of(pointers, {variables, ""});
}

TEST(CommandLineTest, OnlyApptainersOwnOptionsIsolate) {
  for (const auto& [options, found] : std::map<std::string, std::string>{
           {"--containall", "--containall"},
           {"--nv -B /a -uC", "-uC"},
           {"--bind /a --cleanenv", "--cleanenv"},
           {"--env A=1 -e", "-e"},
           {"--env PYTHONPATH=/a", "--env PYTHONPATH"},
           {"--env=PYTHONPATH=/a", "--env PYTHONPATH"},
           {"--userns", ""},
           {"-B/scratch", ""},
           {"-uB /a --writable-tmpfs", ""},
           {"--underlay --containall", "--containall"},
           {"-uf", "-uf"},
           {"instance://one", "instance://"},
       }) {
    const auto line = read_command("/bin/apptainer -c x exec " + options + " image python -c -e");
    EXPECT_TRUE(line.is_apptainer());
    EXPECT_EQ(line.isolated_by, found) << options;
  }
  EXPECT_EQ(read_command("apptainer run image", {{"APPTAINER_CONTAINALL", "1"}}).isolated_by,
            "APPTAINER_CONTAINALL");
  EXPECT_EQ(read_command("apptainer run image", {{"APPTAINER_CONTAINALL", "0"}}).isolated_by, "");
}

TEST(CommandLineTest, ALauncherOfRanksShowsWhatItStarts) {
  EXPECT_EQ(read_command("srun -n 4 ./app x").programs,
            (std::vector<std::string>{"4", "./app", "x"}));
  EXPECT_TRUE(read_command("mpiexec -n 4 python docker").programs.empty());
  EXPECT_EQ(read_command("mpiexec python docker").runtime, "");
  EXPECT_TRUE(read_command("srun -N2 apptainer exec image").is_apptainer());
  EXPECT_TRUE(read_command("srun /opt/bin/jitstash run ./app").has_inner_jitstash);
  EXPECT_FALSE(read_command("apptainer exec -B /scratch/jitstash image").has_inner_jitstash);
  EXPECT_EQ(read_command("echo srun docker").runtime, "");
  EXPECT_EQ(read_command("apptainer pull image").runtime, "");
}

} // namespace
} // namespace jitstash::test
