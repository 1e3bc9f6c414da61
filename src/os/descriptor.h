#pragma once

#include <cstdint>
#include <optional>

namespace jitstash {

/// Moves a new descriptor off the numbers 0 to 2. If the program has closed a standard stream, what
/// it prints must not end up in our file. A negative number passes through.
int above_standard_streams(int opened);

/// Holds a file descriptor, and the identity of the file that it was opened on. A program may close
/// descriptors that it did not open, as a daemon does, and then get the same numbers for files of
/// its own.
class Descriptor {
public:
  enum class State : std::uint8_t {
    open,
    deleted, ///< It is open, but the file has no name any more.
    lost,    ///< The number is closed, or stands for another file.
  };

  Descriptor() = default;
  explicit Descriptor(int number);

  [[nodiscard]] int number() const { return m_number; }
  /// Returns the mode that the file had when it was opened.
  [[nodiscard]] std::uint32_t mode() const { return m_mode; }
  [[nodiscard]] std::uint64_t device() const { return m_device; }
  /// Neither of these two asks a file server.
  [[nodiscard]] State state() const;
  [[nodiscard]] bool is_same_file(const Descriptor& other) const;

private:
  int m_number = -1;
  int m_error = 0;
  bool m_has_name = true;
  std::uint32_t m_mode = 0;
  std::uint64_t m_device = 0;
  std::uint64_t m_inode = 0;
  std::optional<std::int64_t> m_birth; ///< A new file can get a deleted one's inode number.
};

} // namespace jitstash
