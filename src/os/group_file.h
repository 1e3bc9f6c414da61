#pragma once

#include <string_view>

namespace jitstash {

/// A process and its workers share memory through a file that has no name in any directory. Members
/// find it among each other's descriptors, where /proc shows it as this link. The kernel frees it
/// with its last descriptor, so nothing can be left behind. Another layout needs another name.
constexpr std::string_view k_group_file_link = "/memfd:jitstash-memory-1 (deleted)";

/// Returns the descriptor of a new, empty one that only this user can open, or -1 with errno set.
int create_group_file();

} // namespace jitstash
