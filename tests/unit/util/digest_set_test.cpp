#include "util/digest_set.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace jitstash::test {
namespace {

TEST(DigestSet, RandomOperationsAgreeWithASet) {
  std::mt19937_64 random(1); // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  DigestSet actual;
  std::set<Digest> expected;
  for (int step = 0; step < 5000; ++step) {
    // These digests repeat, share their cells, reach past the last cell, and include zero.
    const Digest id{random() % 8, (random() % 128) - 64};
    ASSERT_EQ(actual.contains(id), expected.contains(id));
    ASSERT_EQ(actual.insert(id), expected.insert(id).second);
    ASSERT_EQ(actual.size(), expected.size());
  }
  EXPECT_TRUE(actual.contains({}));
}

} // namespace
} // namespace jitstash::test
