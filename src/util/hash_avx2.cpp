// This file is compiled with -mavx2. It must use no inline function that another file has too, such
// as one of the standard library, since the linker could give all callers this file's copy.

#include "util/hash_avx2.h"

#ifdef JITSTASH_AVX2

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace jitstash {

void digest_with_avx2(const char* bytes, std::size_t size, std::uint64_t& high,
                      std::uint64_t& low) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  high = hash.high64;
  low = hash.low64;
}

} // namespace jitstash

#endif
