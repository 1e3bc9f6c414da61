#pragma once

// libjitstash.so calls libjitstash-core through these functions. Each library has a C++ runtime of
// its own, so neither exceptions nor allocations cross between them. This is no public interface.

#include <cstddef>
#include <cstdint>

namespace jitstash {
class Handle;
struct Lookup;
} // namespace jitstash

namespace jitstash::abi {

struct Bytes {
  const char* data = nullptr;
  std::size_t size = 0;
};

enum class Failure : std::uint8_t { none, wrong_argument, other };

struct Status {
  Failure failure = Failure::none;
  const char* message = ""; ///< It is valid until this thread's next failure.
};

Status open(Bytes name, Handle** handle) noexcept;
void close(Handle* handle) noexcept;

/// Looks a key up. On a miss, `value` has no data, and with `locks_key` others then wait for the
/// key until release().
Status look_up(const Handle* handle, Bytes key, bool locks_key, Lookup** lookup,
               Bytes* value) noexcept;
void release(Lookup* lookup) noexcept;
Status contains(const Handle* handle, Bytes key, bool* found) noexcept;

/// Returns Session::memory_directory(). It is valid until this thread's next call.
const char* memory_directory() noexcept;

/// Stores a value. One over the limit is a wrong argument, unless it `was_computed` after a miss.
Status put(const Handle* handle, Bytes key, Bytes value, Bytes label, std::int64_t nanoseconds,
           bool was_computed) noexcept;

} // namespace jitstash::abi
