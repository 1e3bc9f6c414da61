#include "os/files.h"
#include "os/open_once.h"
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using FileTest = ClusterTest;

TEST_F(FileTest, AStaleHandleCountsAsMissingOnlyIfTheFileIsGone) {
  write_file(tier + "/file", "text");
  const File file = must(faults.top().open_to_read(tier + "/file"));
  faults.fail({.error = ESTALE, .only = FileOperation::read});
  EXPECT_TRUE(failed_as(file.read(0, 1), ErrorKind::stale));
  fs::remove(tier + "/file");
  EXPECT_TRUE(failed_as(file.read(0, 1), ErrorKind::missing));
}

TEST_F(FileTest, ANumberThatTheProgramHasReusedIsNeitherUsedNorClosed) {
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

TEST_F(FileTest, OnlyTheFirstWhoNeedsAFileOpensIt) {
  write_file(tier + "/file", "text");
  int opens = 0;
  const auto open = [&] { return ++opens, faults.top().open_to_read(tier + "/file"); };
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(must(open_once(faults, digest(tier), tier + "/file", open))->read(0, 4), "text");
  }
  EXPECT_EQ(opens, 1);
}

TEST_F(FileTest, AParentThatIsMadeIsAsOpenAsTheDirectoryAboveUnlessItIsTheUsersOwn) {
  const std::string own = std::to_string(geteuid());
  for (const auto& [above, made] : {std::pair{01777, 01777}, {0775, 01775}, {0755, 0700}}) {
    const fs::path top = temp / std::to_string(above);
    fs::create_directories(top);
    fs::permissions(top, fs::perms(above));
    umask(077);
    must(ensure_path(faults.top(), top / "site" / own / "deep/tier", 0700, Parents::common));
    umask(022);
    EXPECT_EQ(fs::status(top / "site").permissions(), fs::perms(made));
    EXPECT_EQ(fs::status(top / "site" / own).permissions(), fs::perms(0700));
    EXPECT_EQ(fs::status(top / "site" / own / "deep").permissions(), fs::perms(0700));
  }
}

} // namespace
} // namespace jitstash::test
