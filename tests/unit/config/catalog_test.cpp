#include "config/catalog.h"
#include "support.h"

#include <algorithm>

namespace jitstash::test {
namespace {

TEST(Catalog, TheCompiledDeclarationsAreWhatTheParserReadsInTheirFiles) {
  std::string text;
  for (const auto& file : files_in(JITSTASH_DECLARATIONS, ".toml")) text += read_file(file) + '\n';
  const auto parsed = must(parse_declarations(text, JITSTASH_DECLARATIONS));
  const auto compiled = catalog({});
  ASSERT_FALSE(parsed.empty());
  ASSERT_EQ(compiled.size(), parsed.size());
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    EXPECT_TRUE(compiled[i] == parsed[i]) << parsed[i].name;
  }
}

} // namespace
} // namespace jitstash::test
