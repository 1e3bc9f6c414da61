#pragma once

#include "util/bytes.h"
#include "util/error.h"
#include "util/hash.h"
#include "util/time.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace jitstash {

// When it is escaped, such a name still fits in one file name.
constexpr std::size_t k_longest_name = 80;
constexpr std::size_t k_longest_key = k_mib;
constexpr std::size_t k_longest_label = k_kib;
constexpr std::size_t k_longest_notes = 16 * k_kib;
constexpr std::size_t k_largest_value = 1024 * k_mib;
constexpr std::size_t k_largest_record = k_largest_value + 2 * k_mib;

/// An Owner is a user whose code may be linked into a value. A record names as its extra owners
/// those whom not every reader trusts.
using Owner = std::uint32_t;
using Owners = std::set<Owner>;
constexpr Owner k_no_owner = 0; // Root is never an extra owner, since everybody trusts root.
constexpr std::size_t k_most_owners = 64 * k_kib;

/// Holds what is known about an entry besides its value.
struct EntryInfo {
  std::string_view namespace_name;
  std::string_view key;
  std::string_view label; ///< It is for people, and is cut to k_longest_label bytes.
  Duration compile_time{};
  Time created;
  /// The notes are lines of "topic<tab>hash" for what the key was made of. They are cut to
  /// k_longest_notes bytes.
  std::string_view notes{};
};

/// In an entry whose code is for one CPU, the note with this topic holds cpu_identity().
constexpr std::string_view k_host_topic = "host";
/// These two notes are for people, and hold names where others hold hashes.
constexpr std::string_view k_processor_topic = "processor";
constexpr std::string_view k_device_topic = "device";
/// A note whose topic begins like this holds the value of one option.
constexpr std::string_view k_option_topic = "option ";
/// An entry with a note of this topic is published only where its owner alone can read it.
constexpr std::string_view k_owner_only_topic = "owner only";
/// Returns the hashes in an entry's notes, by topic.
std::map<std::string, std::string, std::less<>> topics_in(std::string_view notes);

/// Returns the id by which indexes and the node directory know an entry.
Digest entry_id(std::string_view namespace_name, std::string_view key);

/// Holds a value in a buffer that may begin with its record's other fields, which spares a hit one
/// copy.
class Value {
public:
  explicit Value(std::string buffer, std::size_t start = 0)
      : m_buffer(std::move(buffer)), m_start(start) {}

  [[nodiscard]] std::string_view bytes() const {
    return std::string_view(m_buffer).substr(m_start);
  }
  [[nodiscard]] std::string take() && { return std::move(m_buffer.erase(0, m_start)); }

private:
  std::string m_buffer;
  std::size_t m_start;
};

/// Holds a value that may still be compressed, for a caller that has a buffer of its own.
struct StoredValue {
  Value stored;
  std::optional<std::size_t> decompressed_size; ///< If it is unset, `stored` is the value itself.

  [[nodiscard]] std::size_t size() const {
    return decompressed_size.value_or(stored.bytes().size());
  }
  /// Writes size() bytes. Returns false if they do not decompress.
  [[nodiscard]] bool copy_to(char* place) const;
};

/// A Record is one entry as it is stored, in a pack or loose, with a verified checksum. See
/// docs/format.md.
class Record {
public:
  /// The name, key and value must be within the limits above.
  static Record encode(const EntryInfo& info, std::string_view value, const Owners& owners = {});

  /// Fails with `damaged`. `origin` names the file in errors.
  static Result<Record> parse(std::string bytes, const std::string& origin);

  /// The creation time lies at this offset, for a reader that needs nothing else.
  static constexpr std::size_t k_creation_time_offset = 40;

  [[nodiscard]] const std::string& bytes() const { return m_bytes; }
  /// The result refers to this record's bytes, and must not outlive them.
  [[nodiscard]] EntryInfo info() const;
  [[nodiscard]] Digest id() const;
  /// Among records of one key, the lowest rank wins. Those with extra owners come last.
  [[nodiscard]] std::uint32_t rank() const;
  [[nodiscard]] std::size_t value_size() const;

  /// Returns the extra owners. Whoever runs the value must trust them all.
  [[nodiscard]] Owners owners() const;
  [[nodiscard]] Record with_owners(const Owners& owners) const;

  /// Fails with `newer` for an unknown codec.
  [[nodiscard]] Result<std::string> value() const;
  /// A value of fewer bytes than `compressed_below` is not decompressed yet.
  [[nodiscard]] Result<StoredValue> take_value(std::size_t compressed_below) &&;

private:
  explicit Record(std::string bytes) : m_bytes(std::move(bytes)) {}

  static Record assemble(const EntryInfo& info, std::uint8_t codec, std::size_t value_size,
                         const Owners& owners, std::string_view stored);

  std::string m_bytes;
};

} // namespace jitstash
