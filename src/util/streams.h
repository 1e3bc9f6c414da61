#pragma once

#include "util/error.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace jitstash {

/// A Source has bytes that can be read at any offset. Any number of threads may read at once.
class Source {
public:
  virtual ~Source() = default;

  /// Returns the name of the bytes in messages.
  [[nodiscard]] virtual const std::string& path() const = 0;
  [[nodiscard]] virtual Result<std::uint64_t> size() const = 0;
  /// Returns exactly `size` bytes. Fails with `stale` if there are fewer.
  [[nodiscard]] virtual Result<std::string> read(std::uint64_t offset, std::size_t size) const = 0;
};

/// A Sink is a destination to which bytes are appended.
class Sink {
public:
  virtual ~Sink() = default;

  /// Returns the name of the destination in messages.
  [[nodiscard]] virtual const std::string& path() const = 0;
  [[nodiscard]] virtual Result<void> write(std::string_view bytes) const = 0;
  /// Waits until all that was written has reached the storage.
  [[nodiscard]] virtual Result<void> sync() const = 0;
};

} // namespace jitstash
