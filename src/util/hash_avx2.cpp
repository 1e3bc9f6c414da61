// XXH3 once more, for processors with AVX2. Every hit checks its whole entry, and this halves that.

#ifdef __x86_64__

#include <array>
#include <cstdint>

// All of xxHash is static here, so no other code can end up with these instructions.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace jitstash {

std::array<std::uint64_t, 2> xxh3_with_avx2(const char* bytes, std::size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return {hash.high64, hash.low64};
}

} // namespace jitstash

#endif
