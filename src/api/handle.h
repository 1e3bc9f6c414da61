#pragma once

#include "run/session.h"

namespace jitstash {

/// A namespace as the C++, C and Python interfaces use it. It checks their arguments, throws
/// std::invalid_argument for wrong ones, and always misses if caching is off.
class Handle {
public:
  explicit Handle(std::string_view name);

  [[nodiscard]] std::optional<Value> get(std::string_view key) const;
  [[nodiscard]] bool is_agreed() const;
  [[nodiscard]] std::optional<Value> get_agreed(std::string_view key) const;
  [[nodiscard]] Lookup get_or_lock(std::string_view key,
                                   const std::function<bool()>& interrupted = {},
                                   Counting counting = Counting::at_once) const;
  void count_hit(std::string_view key, Duration compile_time) const;
  void put(std::string_view key, std::string_view value, std::string_view label,
           Duration compile_time) const;
  /// Like put(), but a value that is too large is no error: the caller has it, and wants it.
  void offer(std::string_view key, std::string_view value, std::string_view label,
             Duration compile_time, Reach reach = Reach::tiers) const;
  void decline(std::string_view key, std::string_view reason, std::string_view label,
               Duration compile_time) const;

private:
  Session* m_session = nullptr;
  NamespaceCache* m_cache = nullptr;
};

/// Session::current(), or std::invalid_argument.
Session& current_session();

} // namespace jitstash
