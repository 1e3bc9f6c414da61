#pragma once

#include "api/core_abi.h"

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace jitstash {

/// A Client gives the C and C++ interfaces one namespace, through core_abi.h.
class Client {
public:
  /// Holds a value, or else perhaps the lock on its key. Both last as long as this object.
  struct Answer {
    std::unique_ptr<Lookup, decltype(&abi::release)> lookup;
    std::optional<std::string_view> value;
    std::chrono::steady_clock::time_point given = std::chrono::steady_clock::now();
  };

  explicit Client(std::string_view name) {
    Handle* handle = nullptr;
    check(abi::open(bytes_of(name), &handle));
    m_handle.reset(handle);
  }

  [[nodiscard]] Answer get(std::string_view key) const { return look_up(key, false); }
  [[nodiscard]] Answer get_or_lock(std::string_view key) const { return look_up(key, true); }

  [[nodiscard]] bool contains(std::string_view key) const {
    bool found = false;
    check(abi::contains(m_handle.get(), bytes_of(key), &found));
    return found;
  }

  /// Stores a value. If it was computed after a `miss`, the time since then is its compile time.
  void put(std::string_view key, std::string_view value, std::string_view label,
           const Answer* miss = nullptr) const {
    std::chrono::nanoseconds time{};
    if (miss != nullptr) time = std::chrono::steady_clock::now() - miss->given;
    check(abi::put(m_handle.get(), bytes_of(key), bytes_of(value), bytes_of(label), time.count(),
                   miss != nullptr));
  }

private:
  static abi::Bytes bytes_of(std::string_view text) { return {text.data(), text.size()}; }

  static void check(abi::Status status) {
    if (status.failure == abi::Failure::wrong_argument) throw std::invalid_argument(status.message);
    if (status.failure == abi::Failure::other) throw std::runtime_error(status.message);
  }

  [[nodiscard]] Answer look_up(std::string_view key, bool locks_key) const {
    Lookup* lookup = nullptr;
    abi::Bytes value;
    check(abi::look_up(m_handle.get(), bytes_of(key), locks_key, &lookup, &value));
    Answer answer{{lookup, abi::release}, std::nullopt};
    if (value.data != nullptr) answer.value.emplace(value.data, value.size);
    return answer;
  }

  std::unique_ptr<Handle, decltype(&abi::close)> m_handle{nullptr, abi::close};
};

} // namespace jitstash
