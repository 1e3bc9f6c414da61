// An entry's key becomes a file's name, and whoever wrote the pack chose it.

#include "stage/staged_directory.h"
#include "support.h"

namespace jitstash::test {
namespace {

class StagedNamesTest : public ClusterTest {
protected:
  StagedNamesTest() {
    declaration.name = "tool";
    // These are all patterns of up to three parts, also those that match "." and "..".
    for (const char* first : {"*", ".*"}) {
      for (const char* second : {"", "/*", "/.*"}) {
        for (const char* third : {"", "/*", "/.*"}) {
          declaration.files.push_back(std::string(first) + second + third);
        }
      }
    }
  }

  /// Stages the entries from the tier, and returns all files anywhere that got their `k_content`.
  std::vector<fs::path> stage(const std::vector<std::string>& names) {
    Entries entries;
    for (const auto& name : names) entries.emplace(name, k_content);
    seed(entries);
    StagedDirectory(*process.node, process.node->directory(), declaration, assigned).fill();
    auto files = files_in(temp / "");
    std::erase_if(files, [](const fs::path& file) { return read_file(file) != k_content; });
    return files;
  }

  static constexpr const char* k_content = "content";
  Declaration declaration;
  Process process = start();
  std::string assigned = node_path::within(node_path::k_frameworks, Process::k_namespace);
  fs::path directory = process.node->directory().root().path_of(assigned);
};

TEST_F(StagedNamesTest, NoNameLeadsOutsideTheDirectory) {
  const std::vector<std::string> parts{"", ".", "..", "a", std::string("..\0", 3)};
  std::vector<std::string> names{temp / "absolute", std::string(256, 'n'), "good/file"};
  for (const auto& first : parts) {
    for (const auto& second : parts) {
      for (const char* last : {"..", "../file", "/file", "file/"}) {
        names.push_back(std::string(first).append("/").append(second).append("/").append(last));
      }
      names.push_back(std::string(first).append("/").append(second).append("/file"));
    }
  }
  EXPECT_EQ(stage(names), (std::vector{directory / "a/a/file", directory / "good/file"}));
}

TEST_F(StagedNamesTest, NorDoesALinkThatLiesInIt) {
  write_file(temp / "outside/target", "the user's");
  fs::create_directories(directory);
  fs::create_directory_symlink(temp / "outside", directory / "link");
  fs::create_symlink(temp / "outside/target", directory / "file");
  EXPECT_EQ(stage({"file", "link/target", "link/new/file"}), std::vector{directory / "file"});
}

} // namespace
} // namespace jitstash::test
