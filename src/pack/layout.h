#pragma once

// These are the constants of the pack format, version 1. docs/format.md describes it.
//
//   pack   = header, { frame, record }, { slot }, footer
//   header = "JITSTASH", version u32, 0 u32
//   frame  = "JSEN", record size u32, check u64
//   slot   = id 16 bytes, record offset u64, record size u32, rank u32
//   footer = checksum of the slots 16 bytes, slot count u32, version u32, "JITSTASH"

#include "util/bytes.h"

namespace jitstash::layout {

constexpr std::string_view k_magic = "JITSTASH";
constexpr std::string_view k_frame_magic = "JSEN";
constexpr std::uint32_t k_version = 1;

constexpr std::size_t k_header_size = 16;
constexpr std::size_t k_frame_size = 16;
constexpr std::size_t k_slot_size = 32;
constexpr std::size_t k_footer_size = 32;
constexpr std::size_t k_most_entries = std::size_t{1} << 22;

inline std::string header() {
  std::string bytes(k_magic);
  append_number(bytes, k_version);
  append_number(bytes, std::uint32_t{0});
  return bytes;
}

/// The check depends on the frame's own offset. So a scan of a damaged pack does not mistake a
/// pack that is stored as a value for entries of its own.
inline std::string frame(std::uint64_t offset, std::uint32_t record_size) {
  std::string place;
  append_number(place, offset);
  append_number(place, record_size);
  std::string bytes(k_frame_magic);
  append_number(bytes, record_size);
  append_number(bytes, digest(place).low);
  return bytes;
}

} // namespace jitstash::layout
