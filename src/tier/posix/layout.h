#pragma once

// A tier that is a directory has these names and modes. docs/format.md describes them.
//
//   promoted                            an empty file, if jobs are not to write here
//   v1/<uid>/<namespace>/<name>.pack    a pack; it is <name>.tmp until it is complete
//   v1/<uid>/<namespace>/merge.claim    present while a node merges
//   v1/<uid>/.usage/                    usage records; no escaped namespace starts with a dot

#include <sys/types.h>

#include <string_view>

namespace jitstash {

constexpr const char* k_format_directory = "v1";
constexpr const char* k_usage_directory = ".usage";
constexpr std::string_view k_pack_suffix = ".pack";
constexpr std::string_view k_unfinished_suffix = ".tmp";
constexpr const char* k_claim = "merge.claim";
constexpr const char* k_promoted_marker = "promoted";

// A tier's top directory alone decides who can read it, so that sharing it is one chmod.
constexpr mode_t k_tier_directory_mode = 0755;
constexpr mode_t k_tier_file_mode = 0644;

} // namespace jitstash
