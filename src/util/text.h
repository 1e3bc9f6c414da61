#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jitstash {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Returns the parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

/// Returns how many insertions, deletions and replacements turn one text into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// Returns the nearest of `known` if that is within two edits of `typed`.
std::optional<std::string> closest(std::string_view typed, const std::vector<std::string>& known);
/// Returns 'did you mean "x"?', or else "the `things` are x, y, z".
std::string suggestion(std::string_view typed, const std::vector<std::string>& known,
                       std::string_view things);

/// Returns `text` with control characters written as \xNN or \uNNNN, so that it cannot steer a
/// terminal.
std::string printable(std::string_view text);

/// These two turn any text into one file name that does not start with a dot, and back.
std::string to_file_name(std::string_view text);
std::string from_file_name(std::string_view name);

/// Returns text such as "1 pack" or "2 packs".
std::string counted(std::size_t count, std::string_view one, std::string_view many);

/// Writes "jitstash: message" to stderr in one piece, so that ranks do not interleave.
void say(std::string_view message);

} // namespace jitstash
