#include "limits_fixture.h"
#include "run/session.h"

#include <jitstash/cache.h>

namespace jitstash::test {
namespace {

TEST_F(LimitsTest, AKeyOrValueOverItsLimitIsRefusedUnread) {
  setenv("JITSTASH_CONFIG", "/dev/null", 1);
  setenv("JITSTASH_PATH", tier.c_str(), 1);
  setenv("JITSTASH_LOCAL_DIR", (temp / "node").c_str(), 1);
  const Cache cache("lib");
  const std::string_view long_key = too_large.substr(0, k_longest_key + 1);
  EXPECT_THROW(cache.put("key", too_large), std::invalid_argument);
  EXPECT_THROW(cache.put(long_key, ""), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(cache.get(long_key)), std::invalid_argument);
  Session::finish_all();
}

} // namespace
} // namespace jitstash::test
