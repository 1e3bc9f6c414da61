#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace jitstash {

/// A namespace of byte keys and values, kept on the node and shared through the tiers that the
/// JITSTASH_* settings name.
///
/// A key stands for its value for good: put into it all that the value depends on. Storage that
/// fails costs a miss, never an exception. Any number of threads may use one Cache, and so may a
/// forked child. New entries are published by `jitstash run`, or else when the process exits.
class __attribute__((visibility("default"))) Cache {
public:
  /// Throws std::invalid_argument for a name that is not 1 to 80 bytes long. A wrong setting is
  /// the user's and not the program's: it gives a warning, and nothing is cached.
  explicit Cache(std::string_view name);

  /// The value, or nullopt on a miss. Throws std::invalid_argument for a key over 1 MiB.
  [[nodiscard]] std::optional<std::string> get(std::string_view key) const;

  /// Stores a value of up to 1 GiB, unless the key has one. `label` is for `jitstash ls`.
  void put(std::string_view key, std::string_view value, std::string_view label = {}) const;

  /// The value, from the cache or from `compute`. One thread on the node computes while the
  /// others wait. If `compute` throws, nothing is stored and the next waiter computes.
  std::string get_or_compute(std::string_view key, const std::function<std::string()>& compute,
                             std::string_view label = {}) const;

private:
  struct Impl;
  std::shared_ptr<const Impl> m_impl;
};

} // namespace jitstash
