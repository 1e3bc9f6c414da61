#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace jitstash {

/// A Digest is an XXH3-128 value. It detects accidents; ownership, not hashing, keeps attackers
/// out.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  auto operator<=>(const Digest&) const = default;

  /// Returns 32 lower-case digits.
  [[nodiscard]] std::string hex() const;
  /// Returns the first 8 of them, which people see and type.
  [[nodiscard]] std::string short_hex() const { return hex().substr(0, 8); }
  static std::optional<Digest> from_hex(std::string_view text);
};

Digest digest(std::string_view bytes);

/// Returns the digest of the parts, each preceded by its length, so that ("ab", "c") is not ("a",
/// "bc").
Digest digest_of_parts(std::initializer_list<std::string_view> parts);

/// Returns 32 hex digits that no other process picks.
std::string random_name();

/// Returns whether `name` is a result of random_name() or Digest::hex() with that suffix. Only such
/// files can be jitstash's own, and so may be deleted.
bool is_generated_name(std::string_view name, std::string_view suffix);

} // namespace jitstash
