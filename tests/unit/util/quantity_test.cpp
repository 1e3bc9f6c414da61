#include "support.h"
#include "util/quantity.h"

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;

TEST(Quantities, ReadAsPeopleTypeThem) {
  for (const auto& [text, bytes] :
       std::map<std::string, std::uint64_t>{{"500M", 500 * k_mib},
                                            {" 2 GiB ", 2 * k_gib},
                                            {"1.5gb", 1'500'000'000},
                                            {"4096", 4096},
                                            {"1e3k", 1000 * k_kib},
                                            {"2Gi", 2 * k_gib},
                                            {"Unlimited", k_unlimited}}) {
    EXPECT_EQ(parse_size(text, ""), bytes) << text;
  }
  for (const char* wrong : {"", "G", "-1G", "1,5G", "5 gigs", "nan", "1e30", "1G 2G"}) {
    EXPECT_TRUE(failed_as(parse_size(wrong, ""), ErrorKind::invalid)) << wrong;
  }
  EXPECT_EQ(parse_age("30 Days", ""), Duration(720h));
  EXPECT_EQ(parse_age("1.5h", ""), Duration(90min));
  for (const char* wrong : {"30", "3m", "-1d", "1e9w"}) EXPECT_FALSE(parse_age(wrong, "")) << wrong;
}

} // namespace
} // namespace jitstash::test
