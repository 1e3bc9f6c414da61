#include "support.h"
#include "util/text.h"

namespace jitstash::test {
namespace {

TEST(Text, NothingThatSteersATerminalIsPrinted) {
  EXPECT_EQ(printable("a\x1b\xc2\x9b\x9b"
                      "\xe2\x80\xae"),
            R"(a\x1b\u009b\x9b\u202e)");
  for (const char* plain : {"Gr\xc3\xb6\xc3\x9f"
                            "e",
                            "\xe6\x97\xa5", "caf\xe9"}) {
    EXPECT_EQ(printable(plain), plain);
  }
}

} // namespace
} // namespace jitstash::test
