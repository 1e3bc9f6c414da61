#pragma once

#include "util/hash.h"
#include "util/time.h"

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace jitstash {

constexpr std::size_t k_kib = 1024;
constexpr std::size_t k_mib = 1024 * k_kib;
constexpr std::uint64_t k_gib = 1024 * k_mib;

/// Appends `value` in little-endian order.
template <std::unsigned_integral T> void append_number(std::string& out, T value) {
  std::array<char, sizeof(T)> bytes{};
  for (std::size_t i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<char>(value >> (8 * i));
  out.append(bytes.data(), bytes.size());
}

inline void append_digest(std::string& out, const Digest& value) {
  append_number(out, value.low);
  append_number(out, value.high);
}

inline void append_flag(std::string& out, bool flag) { out += flag ? '1' : '0'; }

inline void append_text(std::string& out, std::string_view text) {
  append_number(out, static_cast<std::uint32_t>(text.size()));
  out += text;
}

inline void append_duration(std::string& out, Duration time) {
  append_number(out, static_cast<std::uint64_t>(time.count()));
}

inline void append_time(std::string& out, Time time) {
  append_duration(out, time.time_since_epoch());
}

/// Reads fields from the front of a buffer. Past the end it yields zeros and clears ok().
class ByteReader {
public:
  explicit ByteReader(std::string_view bytes) : m_rest(bytes) {}

  std::string_view bytes(std::size_t size) {
    m_ok = m_ok && size <= m_rest.size();
    const auto taken = m_rest.substr(0, size);
    m_rest.remove_prefix(taken.size());
    return taken;
  }

  template <std::unsigned_integral T> T number() {
    const auto taken = bytes(sizeof(T));
    if (taken.size() != sizeof(T)) return 0;
    if constexpr (std::endian::native == std::endian::little) {
      T whole = 0;
      std::memcpy(&whole, taken.data(), taken.size());
      return whole;
    }
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < sizeof(T); ++i) {
      value |= std::uint64_t{static_cast<unsigned char>(taken[i])} << (8 * i);
    }
    return static_cast<T>(value);
  }

  Digest digest() {
    const auto low = number<std::uint64_t>();
    return {number<std::uint64_t>(), low};
  }

  bool flag() { return bytes(1) == "1"; }
  std::string_view text() { return bytes(number<std::uint32_t>()); }
  Duration duration() { return Duration(static_cast<std::int64_t>(number<std::uint64_t>())); }
  Time time() { return Time(duration()); }

  [[nodiscard]] std::string_view rest() const { return m_rest; }
  [[nodiscard]] bool ok() const { return m_ok; }

private:
  std::string_view m_rest;
  bool m_ok = true;
};

} // namespace jitstash
