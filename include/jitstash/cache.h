#pragma once

#include <jitstash/version.h>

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
  [[nodiscard, gnu::visibility("default")]] std::optional<std::string>
  get(std::string_view key) const {
    std::optional<std::string> value;
    read(key, [&](std::string_view found) { value.emplace(found); });
    return value;
  }

  /// Whether get() would find a value. It does not count as a hit.
  [[nodiscard]] bool contains(std::string_view key) const;

  /// Stores a value of up to 1 GiB, unless the key has one. `label` is for `jitstash ls`.
  void put(std::string_view key, std::string_view value, std::string_view label = {}) const;

  /// The value, from the cache or from `compute`. One thread on the node computes while the
  /// others wait. If `compute` throws, nothing is stored and the next waiter computes.
  [[gnu::visibility("default")]] std::string
  get_or_compute(std::string_view key, const std::function<std::string()>& compute,
                 std::string_view label = {}) const {
    std::string value;
    read_or_compute(
        key, [&](std::string_view found) { value = found; },
        [&] { return std::string_view(value = compute()); }, label);
    return value;
  }

private:
  // No std::string crosses into the library, since libstdc++ has two ABIs for it.
  using Receiver = std::function<void(std::string_view)>;
  void read(std::string_view key, const Receiver& receive) const;
  void read_or_compute(std::string_view key, const Receiver& receive,
                       const std::function<std::string_view()>& compute,
                       std::string_view label) const;

  struct Impl;
  std::shared_ptr<const Impl> m_impl;
};

/// The part of a key for code that is compiled for this processor, as with -march=native.
[[nodiscard, gnu::visibility("default")]] std::string_view cpu_key();

} // namespace jitstash
