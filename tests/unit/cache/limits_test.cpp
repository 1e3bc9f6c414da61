#include "limits_fixture.h"

namespace jitstash::test {
namespace {

TEST_F(LimitsTest, ALooseEntryOverTheLimitIsAMiss) {
  Process process = start();
  process.put({{"key", "value"}});
  const auto& root = process.node->directory().root();
  fs::resize_file(files_in(root.path_of(node_path::compiled(Process::k_namespace))).at(0),
                  k_largest_record + 1);
  EXPECT_FALSE(process.get("key"));
}

} // namespace
} // namespace jitstash::test
