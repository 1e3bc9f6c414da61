#pragma once

#include <cstddef>
#include <cstdint>

namespace jitstash {

/// Computes XXH3-128 with AVX2, in half the time. It exists only if JITSTASH_AVX2 is defined, and
/// the processor must have those instructions.
void digest_with_avx2(const char* bytes, std::size_t size, std::uint64_t& high, std::uint64_t& low);

} // namespace jitstash
