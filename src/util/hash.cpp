#include "util/hash.h"

#include "util/bytes.h"
#include "util/hash_avx2.h"

#include <fmt/format.h>
#include <sys/random.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <charconv>
#include <chrono>
#include <tuple>

namespace jitstash {

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<Digest> Digest::from_hex(std::string_view text) {
  if (text.size() != 32 || text.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  Digest result;
  for (const auto& [half, digits] :
       {std::pair{&result.high, text.substr(0, 16)}, {&result.low, text.substr(16)}}) {
    std::from_chars(digits.data(), digits.data() + digits.size(), *half, 16);
  }
  return result;
}

Digest digest(std::string_view bytes) {
#ifdef JITSTASH_AVX2
  if (bytes.size() >= k_kib && __builtin_cpu_supports("avx2")) {
    Digest result;
    digest_with_avx2(bytes.data(), bytes.size(), result.high, result.low);
    return result;
  }
#endif
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Digest digest_of_parts(std::initializer_list<std::string_view> parts) {
  std::string joined;
  std::size_t size = 0;
  for (const auto part : parts) size += sizeof(std::uint64_t) + part.size();
  joined.reserve(size);
  for (const auto part : parts) {
    append_number<std::uint64_t>(joined, part.size());
    joined += part;
  }
  return digest(joined);
}

std::string random_name() {
  // The first value stays if a sandbox forbids the call. A constant would give all files one name.
  Digest bits{
      static_cast<std::uint64_t>(getpid()),
      static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count())};
  std::ignore = getrandom(&bits, sizeof bits, GRND_NONBLOCK);
  return bits.hex();
}

bool is_generated_name(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) && Digest::from_hex(name.substr(0, name.size() - suffix.size()));
}

} // namespace jitstash
