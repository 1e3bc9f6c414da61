#include "support.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace jitstash::test {
namespace {

TEST(Hash, ADigestIsXxh3AtEverySizeAndAlignment) {
  const std::string bytes = noise(5000, 1);
  for (std::size_t start = 0; start <= bytes.size(); ++start) {
    const std::string_view part = std::string_view(bytes).substr(start);
    const XXH128_hash_t expected = XXH3_128bits(part.data(), part.size());
    ASSERT_TRUE(digest(part) == (Digest{expected.high64, expected.low64})) << part.size();
  }
}

} // namespace
} // namespace jitstash::test
