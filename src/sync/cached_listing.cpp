#include "sync/cached_listing.h"

#include "pack/pack.h"
#include "util/bytes.h"

namespace jitstash {
namespace {

// The checksum covers this number, so that releases which share a node refuse each other's layouts.
constexpr std::string_view k_listing_layout = "2";

} // namespace

std::string CachedListing::encode() const {
  std::string body;
  append_time(body, taken);
  append_duration(body, backoff);
  append_text(body, step);
  append_flag(body, partial);
  for (const KnownPack& pack : packs) {
    append_text(body, pack.ref.path);
    append_number(body, pack.ref.size);
    append_time(body, pack.ref.modified);
    append_number(body, pack.ref.owner);
    append_number(body, pack.ref.extra_owner);
    append_flag(body, pack.copied);
    append_flag(body, pack.damaged);
  }
  std::string bytes;
  append_digest(bytes, digest_of_parts({k_listing_layout, body}));
  return bytes + body;
}

std::optional<CachedListing> CachedListing::decode(std::string_view bytes) {
  ByteReader in(bytes);
  const Digest checksum = in.digest();
  if (checksum != digest_of_parts({k_listing_layout, in.rest()})) return std::nullopt;
  CachedListing listing;
  listing.taken = in.time();
  listing.backoff = in.duration();
  listing.step = in.text();
  listing.partial = in.flag();
  while (!in.rest().empty()) {
    KnownPack& pack = listing.packs.emplace_back();
    pack.ref.path = in.text();
    pack.ref.size = in.number<std::uint64_t>();
    pack.ref.modified = in.time();
    pack.ref.owner = in.number<uid_t>();
    pack.ref.extra_owner = in.number<Owner>();
    pack.copied = in.flag();
    pack.damaged = in.flag();
  }
  return in.ok() ? std::optional(std::move(listing)) : std::nullopt;
}

Result<LoadedPack> LoadedPack::load(const NodeDirectory& node, const std::string& mirror,
                                    const KnownPack& known, bool keep_open) {
  const File index_file = TRY(node.root().open_to_read(mirror + '/' + known.index_file()));
  Index index = TRY(Index::read(index_file));
  LoadedPack pack{known, std::move(index), mirror + '/' + known.copy_file(), std::nullopt, nullptr};
  if (known.copied) {
    File copy = TRY(node.root().open_to_read(pack.copy_path));
    if (TRY(copy.status()).size != known.ref.size) {
      return fail(ErrorKind::damaged, copy.path(), "the copy is incomplete");
    }
    if (keep_open) pack.copy = std::move(copy);
  } else {
    pack.partial = std::make_unique<const PartialCopy>(mirror + '/' + known.ref.version(),
                                                       pack.index, keep_open);
  }
  return pack;
}

std::optional<Record> LoadedPack::read(const NodeDirectory& node, const Slot& slot) const {
  if (partial) return partial->read(node, slot);
  // Most hits take this branch. The record's checksum and id show that the bytes are from the right
  // file.
  if (auto bytes = copy ? copy->read_unverified(slot.offset, slot.size) : std::nullopt) {
    if (auto record = parse_record(std::move(*bytes), slot, copy_path)) return std::move(*record);
  }
  const auto read_from = [&](const File& file) { return read_record(file, slot); };
  auto record = copy ? read_from(*copy) : node.root().open_to_read(copy_path).and_then(read_from);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

} // namespace jitstash
