#include "limits_fixture.h"
#include "usage/usage_records.h"

namespace jitstash::test {
namespace {

TEST_F(LimitsTest, AUsageRecordOverItsLimitIsDamage) {
  const std::string large =
      must(as_tier->open_own_usage({}))->path() + "/" + random_name().append(k_usage_suffix);
  write_file(large, "");
  fs::resize_file(large, Usage::k_largest + 1);
  EXPECT_EQ(read_usage_records(*as_tier, 0).problems.at(0).kind, ErrorKind::damaged);

  std::string body(sizeof(Time), '\0');
  append_number(body, ~0U); // The number of jobs.
  const Record many_jobs = Record::encode({"usage 1", {}, {}, {}, {}}, body);
  for (const auto& record : {many_jobs.bytes(), record_claiming(1U << 30, "usage 1")}) {
    EXPECT_TRUE(failed_as(Usage::decode(record, "test"), ErrorKind::damaged));
  }
}

} // namespace
} // namespace jitstash::test
