#include "pack/record.h"

#include "pack/compression.h"
#include "util/text.h"

#include <optional>

namespace jitstash {
namespace {

constexpr std::size_t k_checksum_size = 16;
// A record stores its label and its notes in one field, with this between them.
constexpr std::string_view k_notes_separator{"\0notes\0", 7};
constexpr std::uint8_t k_plain = 0;
constexpr std::uint8_t k_zstd = 1;

struct Fields {
  EntryInfo info;
  std::uint8_t codec = k_plain;
  std::size_t value_size = 0;
  std::string_view owners;
  std::string_view stored;
  bool valid = false;
};

Fields fields_of(std::string_view bytes) {
  ByteReader in(bytes);
  in.bytes(k_checksum_size);
  Fields fields;
  fields.codec = in.number<std::uint8_t>();
  const auto namespace_size = in.number<std::uint8_t>();
  const auto label_size = in.number<std::uint16_t>();
  const auto key_size = in.number<std::uint32_t>();
  const auto owner_count = in.number<std::uint32_t>();
  fields.value_size = in.number<std::uint32_t>();
  fields.info.compile_time = in.duration();
  fields.info.created = in.time();
  fields.info.namespace_name = in.bytes(namespace_size);
  fields.info.key = in.bytes(key_size);
  const std::string_view described = in.bytes(label_size);
  fields.info.label = described.substr(0, described.find(k_notes_separator));
  fields.info.notes = described.substr(
      std::min(described.size(), fields.info.label.size() + k_notes_separator.size()));
  fields.owners = in.bytes(owner_count * sizeof(std::uint32_t));
  fields.stored = in.rest();
  fields.valid = in.ok() && owner_count <= k_most_owners && key_size <= k_longest_key &&
                 fields.value_size <= k_largest_value &&
                 (fields.codec != k_plain || fields.stored.size() == fields.value_size);
  return fields;
}

} // namespace

std::map<std::string, std::string, std::less<>> topics_in(std::string_view notes) {
  std::map<std::string, std::string, std::less<>> topics;
  for (const auto& line : split(notes, '\n')) {
    const auto tab = line.rfind('\t');
    if (tab != std::string::npos) topics.emplace(line.substr(0, tab), line.substr(tab + 1));
  }
  return topics;
}

Digest entry_id(std::string_view namespace_name, std::string_view key) {
  return digest_of_parts({namespace_name, key});
}

Record Record::encode(const EntryInfo& info, std::string_view value, const Owners& owners) {
  const auto packed = compress(value);
  return assemble(info, packed ? k_zstd : k_plain, value.size(), owners, packed ? *packed : value);
}

Record Record::with_owners(const Owners& owners) const {
  const Fields fields = fields_of(m_bytes);
  return assemble(fields.info, fields.codec, fields.value_size, owners, fields.stored);
}

Record Record::assemble(const EntryInfo& info, std::uint8_t codec, std::size_t value_size,
                        const Owners& owners, std::string_view stored) {
  std::string label(info.label.substr(0, k_longest_label));
  if (!info.notes.empty())
    label.append(k_notes_separator).append(info.notes.substr(0, k_longest_notes));
  std::string bytes(k_checksum_size, '\0');
  append_number(bytes, codec);
  append_number(bytes, static_cast<std::uint8_t>(info.namespace_name.size()));
  append_number(bytes, static_cast<std::uint16_t>(label.size()));
  append_number(bytes, static_cast<std::uint32_t>(info.key.size()));
  append_number(bytes, static_cast<std::uint32_t>(owners.size()));
  append_number(bytes, static_cast<std::uint32_t>(value_size));
  append_duration(bytes, info.compile_time);
  append_time(bytes, info.created);
  bytes.append(info.namespace_name).append(info.key).append(label);
  for (const Owner owner : owners) append_number(bytes, owner);
  bytes += stored;

  std::string checksum;
  append_digest(checksum, digest(std::string_view(bytes).substr(k_checksum_size)));
  bytes.replace(0, k_checksum_size, checksum);
  return Record(std::move(bytes));
}

Result<Record> Record::parse(std::string bytes, const std::string& origin) {
  ByteReader in(bytes);
  const Digest checksum = in.digest();
  if (!fields_of(bytes).valid || checksum != digest(in.rest())) {
    return fail(ErrorKind::damaged, origin, "an entry fails its checksum");
  }
  return Record(std::move(bytes));
}

EntryInfo Record::info() const { return fields_of(m_bytes).info; }

Digest Record::id() const {
  const EntryInfo entry = info();
  return entry_id(entry.namespace_name, entry.key);
}

std::uint32_t Record::rank() const {
  constexpr std::uint32_t k_last_ranks = 0xFFFF0000;
  const bool has_owners = !fields_of(m_bytes).owners.empty();
  return ByteReader(m_bytes).number<std::uint32_t>() | (has_owners ? k_last_ranks : 0);
}

Owners Record::owners() const {
  Owners owners;
  for (ByteReader in(fields_of(m_bytes).owners); !in.rest().empty();) {
    owners.insert(in.number<Owner>());
  }
  return owners;
}

std::size_t Record::value_size() const { return fields_of(m_bytes).value_size; }

Result<StoredValue> Record::take_value(std::size_t compressed_below) && {
  const Fields fields = fields_of(m_bytes);
  const bool is_left = fields.codec == k_zstd && fields.value_size < compressed_below &&
                       may_hold(fields.stored, fields.value_size);
  if (fields.codec != k_plain && !is_left) return StoredValue{Value(TRY(value())), std::nullopt};
  const std::size_t start = m_bytes.size() - fields.stored.size();
  return StoredValue{Value(std::move(m_bytes), start),
                     is_left ? std::optional(fields.value_size) : std::nullopt};
}

bool StoredValue::copy_to(char* place) const {
  if (decompressed_size) return decompress(stored.bytes(), {place, *decompressed_size});
  stored.bytes().copy(place, size());
  return true;
}

Result<std::string> Record::value() const {
  const Fields fields = fields_of(m_bytes);
  const auto refuse = [&](ErrorKind kind, const char* cause) {
    return fail(kind, std::string(fields.info.label), cause);
  };
  if (fields.codec == k_plain) return std::string(fields.stored);
  if (fields.codec != k_zstd) return refuse(ErrorKind::newer, "its compression is unknown");
  if (may_hold(fields.stored, fields.value_size)) {
    std::string value(fields.value_size, '\0');
    if (decompress(fields.stored, value)) return value;
  }
  return refuse(ErrorKind::damaged, "it does not decompress");
}

} // namespace jitstash
