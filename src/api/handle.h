#pragma once

#include "run/session.h"

namespace jitstash {

/// Says what a value over the limit leads to.
enum class IfTooLarge : std::uint8_t {
  raise,   ///< The caller asked only for storing, so it is a wrong argument.
  decline, ///< The caller has computed the value and wants it, so it is only not stored.
};

/// A Handle gives the C++, C and Python interfaces one namespace. Its methods are those of
/// NamespaceCache. It checks their arguments, throws std::invalid_argument for wrong ones, and
/// always misses if caching is off.
class Handle {
public:
  explicit Handle(std::string_view name);

  [[nodiscard]] std::optional<Value> get(std::string_view key) const;
  [[nodiscard]] std::optional<StoredValue> get_stored(std::string_view key) const;
  [[nodiscard]] bool contains(std::string_view key) const;
  [[nodiscard]] bool is_agreed() const;
  [[nodiscard]] std::optional<Value> get_agreed(std::string_view key) const;
  [[nodiscard]] Lookup get_or_lock(std::string_view key,
                                   const std::function<bool()>& interrupted = {},
                                   Counting counting = Counting::at_once) const;
  void count_hit(std::string_view key) const;
  void note_unmarked(std::string_view label, Duration compile_time) const;
  /// Stores the entry, unless its key has a value.
  void put(const NewEntry& entry, Reach reach, IfTooLarge if_too_large) const;
  void decline(std::string_view key, std::string_view reason, std::string_view label,
               Duration compile_time) const;

private:
  Session* m_session = nullptr;
  NamespaceCache* m_cache = nullptr;
};

/// Returns Session::current(), or throws std::invalid_argument for a wrong setting.
Session& current_session();

} // namespace jitstash
