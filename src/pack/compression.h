#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace jitstash {

/// Returns one zstd frame, or nothing unless it saves an eighth, since every hit pays for
/// decompression.
std::optional<std::string> compress(std::string_view value);

/// Returns whether the header of `frame` names that size, and the frame is long enough for it. A
/// caller asks this first, so that a wrong size costs no memory.
bool may_hold(std::string_view frame, std::size_t size);

/// Returns whether `frame` is sound and fills `value` exactly. It is thread-safe.
bool decompress(std::string_view frame, std::span<char> value);

} // namespace jitstash
