#include "sync/fetch.h"

#include "pack/bundle.h"

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_most_opened = 16;
constexpr std::uint64_t k_most_bytes_copied = 64 * k_mib;
constexpr std::uint64_t k_largest_small_namespace = 256 * k_mib;
constexpr std::uint64_t k_large_namespace_divisor = 100;
constexpr int k_most_listings = 3;

class Fetcher {
public:
  Fetcher(const Tier& tier, const NodeDirectory& node, std::string mirror,
          std::vector<KnownPack> known, std::string_view namespace_name, std::uint64_t room)
      : m_tier(&tier), m_node(&node), m_mirror(std::move(mirror)), m_known(std::move(known)),
        m_namespace(namespace_name), m_room(std::min(room, k_most_bytes_copied)) {}

  Result<Fetched> run() {
    for (int listings = 1;; ++listings) {
      Listing listing = TRY(m_tier->list(m_namespace));
      std::ranges::stable_sort(listing.packs, std::greater(), &PackRef::size);
      // A job is likely to need most of a small namespace, and little of a large one.
      std::uint64_t total = 0;
      for (const PackRef& ref : listing.packs) total += ref.size;
      if (total > k_largest_small_namespace)
        m_room = std::min(m_room, total / k_large_namespace_divisor);
      Fetched fetched{{}, false, std::move(listing.skipped)};
      const bool is_last = listings == k_most_listings;
      bool raced = !is_last && std::ranges::any_of(fetched.problems, &Error::is_race);
      for (const PackRef& ref : listing.packs) {
        const auto added = add(ref, fetched);
        if (added || added.error().kind == ErrorKind::newer) continue;
        if (added.error().is_race()) {
          raced = true; // A merge took it, after publishing the pack that replaces it.
        } else {
          fetched.problems.push_back(added.error());
        }
      }
      if (!raced || is_last) return fetched;
      m_known = std::move(fetched.packs);
    }
  }

private:
  Result<void> add(const PackRef& ref, Fetched& fetched) {
    if (const auto old = std::ranges::find(m_known, ref, &KnownPack::ref); old != m_known.end()) {
      fetched.packs.push_back(*old);
      return {};
    }
    // Each fetch may open as many packs as are known, so that many packs need few listings.
    if (m_opened >= std::max(k_most_opened, m_known.size())) {
      fetched.partial = true;
      return {};
    }
    auto remote = TRY(m_tier->open(ref));
    KnownPack pack{ref};
    const std::string origin = remote->path();
    pack.copied =
        ref.size <= k_largest_copied && ref.size <= m_room && copy(*remote, pack).has_value();
    const Index index = TRY(pack.copied ? verify_copy(pack) : read_index(std::move(remote), pack));
    TRY(m_node->write(m_mirror + '/' + pack.index_file(), index.encode()));

    // Only what was fetched counts, so that unreadable packs cannot hide the readable ones.
    ++m_opened;
    m_room -= pack.copied ? ref.size : 0;
    if (pack.damaged) fetched.problems.push_back({ErrorKind::damaged, origin, "a checksum fails"});
    fetched.packs.push_back(std::move(pack));
    return {};
  }

  Result<void> copy(const Source& remote, const KnownPack& pack) const {
    return m_node->write(m_mirror + '/' + pack.copy_file(), [&](const File& local) {
      return local.write_from(remote, pack.ref.size);
    });
  }

  /// Returns the index of the undamaged, trusted records. The rest count as not held, and so are
  /// published again.
  Result<Index> verify_copy(KnownPack& pack) const {
    File file = TRY(m_node->root().open_to_read(m_mirror + '/' + pack.copy_file()));
    const Pack local = TRY(Pack::open(std::move(file)));
    std::vector<Slot> sound;
    const auto keep = [&](const Slot& slot, const Record& record) {
      if (record.info().namespace_name == m_namespace && m_tier->admit(pack.ref, record))
        sound.push_back(slot);
    };
    pack.damaged = !TRY(local.for_each(keep));
    return Index(std::move(sound));
  }

  Result<Index> read_index(std::unique_ptr<const Source> remote, KnownPack& pack) const {
    const Pack opened = TRY(Pack::open(std::move(remote)));
    pack.damaged = opened.recovered();
    return pack.ref.is_bundle() ? index_of_namespace(opened, m_namespace) : opened.index();
  }

  const Tier* m_tier;
  const NodeDirectory* m_node;
  std::string m_mirror;
  std::vector<KnownPack> m_known;
  std::string_view m_namespace;
  std::uint64_t m_room;
  std::size_t m_opened = 0;
};

} // namespace

Result<Fetched> fetch(const Tier& tier, std::string_view namespace_name, const NodeDirectory& node,
                      const std::string& mirror, std::vector<KnownPack> known, std::uint64_t room) {
  Fetched fetched = TRY(Fetcher(tier, node, mirror, std::move(known), namespace_name, room).run());
  auto clearings = read_clearings(tier);
  if (clearings) {
    fetched.clearings = std::move(*clearings);
  } else {
    fetched.problems.push_back(clearings.error());
  }
  return fetched;
}

} // namespace jitstash
