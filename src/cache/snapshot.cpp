#include "cache/snapshot.h"

#include "base/bytes.h"
#include "pack/pack.h"

namespace jitstash {
namespace {

void append_text(std::string& out, std::string_view text) {
  append_number(out, static_cast<std::uint32_t>(text.size()));
  out += text;
}

void append_duration(std::string& out, Duration time) {
  append_number(out, static_cast<std::uint64_t>(time.count()));
}

void append_flag(std::string& out, bool flag) { out += flag ? '1' : '0'; }

std::string read_text(ByteReader& in) { return std::string(in.bytes(in.number<std::uint32_t>())); }
Duration read_duration(ByteReader& in) {
  return Duration(static_cast<std::int64_t>(in.number<std::uint64_t>()));
}
bool read_flag(ByteReader& in) { return in.bytes(1) == "1"; }

} // namespace

std::string Snapshot::encode() const {
  std::string body;
  append_duration(body, taken.time_since_epoch());
  append_duration(body, patience);
  append_text(body, step);
  append_flag(body, partial);
  for (const KnownPack& pack : packs) {
    append_text(body, pack.ref.path);
    append_number(body, pack.ref.size);
    append_duration(body, pack.ref.modified.time_since_epoch());
    append_flag(body, pack.copied);
    append_flag(body, pack.damaged);
  }
  std::string bytes;
  append_digest(bytes, digest(body));
  return bytes + body;
}

std::optional<Snapshot> Snapshot::decode(std::string_view bytes) {
  ByteReader in(bytes);
  const Digest checksum = in.digest();
  if (checksum != digest(in.rest())) return std::nullopt;
  Snapshot snapshot;
  snapshot.taken = Time(read_duration(in));
  snapshot.patience = read_duration(in);
  snapshot.step = read_text(in);
  snapshot.partial = read_flag(in);
  while (!in.rest().empty()) {
    KnownPack& pack = snapshot.packs.emplace_back();
    pack.ref.path = read_text(in);
    pack.ref.size = in.number<std::uint64_t>();
    pack.ref.modified = Time(read_duration(in));
    pack.copied = read_flag(in);
    pack.damaged = read_flag(in);
  }
  return in.ok() ? std::optional(std::move(snapshot)) : std::nullopt;
}

Result<LoadedPack> LoadedPack::load(const NodeDirectory& node, const std::string& mirror,
                                    const KnownPack& known, bool keep_open) {
  const File index_file = TRY(node.root().open_to_read(mirror + '/' + known.index_file()));
  Index index = TRY(Index::read(index_file));
  LoadedPack pack{known, std::move(index), mirror + '/' + known.copy_file(), std::nullopt};
  if (known.copied) {
    File copy = TRY(node.root().open_to_read(pack.copy_path));
    if (TRY(copy.status()).size != known.ref.size) {
      return fail(ErrorKind::damaged, copy.path(), "the copy is incomplete");
    }
    if (keep_open) pack.copy = std::move(copy);
  }
  return pack;
}

Result<Record> LoadedPack::read(const NodeDirectory& node, const Slot& slot) const {
  if (copy) return read_record(*copy, slot);
  const File opened = TRY(node.root().open_to_read(copy_path));
  return read_record(opened, slot);
}

} // namespace jitstash
