#include "os/process.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

namespace jitstash::test {
namespace {

TEST(ThisProcess, AForkedChildGetsItsOwnNumber) {
  ASSERT_EQ(this_process(), getpid());
  const pid_t child = fork();
  if (child == 0) _exit(this_process() == getpid() ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(this_process(), getpid());
}

} // namespace
} // namespace jitstash::test
