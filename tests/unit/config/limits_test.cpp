#include "config/settings_file.h"
#include "limits_fixture.h"

namespace jitstash::test {
namespace {

TEST_F(LimitsTest, AnEndlessSettingsFileIsRefused) {
  EXPECT_TRUE(failed_as(read_settings_file(faults, "/dev/zero"), ErrorKind::invalid));
}

} // namespace
} // namespace jitstash::test
