#include "tier/posix/posix_tier.h"

#include "os/files.h"
#include "os/open_once.h"
#include "tier/posix/layout.h"

#include <fcntl.h>

namespace jitstash {

Result<std::unique_ptr<const Source>> PosixTier::open(const PackRef& pack) const {
  return std::make_unique<const File>(TRY(open_file(pack)));
}

Result<std::shared_ptr<const Source>> PosixTier::keep_open(const PackRef& pack,
                                                           std::string_view node) const {
  constexpr std::size_t k_most_open_packs = 32;
  const std::string version = pack.version();
  std::shared_ptr<const File> file;
  if (const MutexLock lock(g_process_mutex); m_open_packs.contains(version)) {
    file = m_open_packs.at(version);
  }
  if (!file) {
    file = TRY(open_once(*m_file_system, digest_of_parts({node, path(), version}), path_of(pack),
                         [&] { return open_file(pack); }));
    decltype(m_open_packs) to_close; // Closing can block, so it happens after the lock is released.
    const MutexLock lock(g_process_mutex);
    if (m_open_packs.size() >= k_most_open_packs) to_close.swap(m_open_packs);
    m_open_packs.emplace(version, file);
  }
  return file;
}

void PosixTier::revalidate(const std::vector<std::string>& below) const {
  const File top = m_file_system->top();
  std::string place = path();
  const auto opens = [&] { return top.open(place, O_RDONLY | O_DIRECTORY); };
  if (const auto root = opens(); !root) {
    if (root.error().kind != ErrorKind::missing) return;
    if (const auto parent = nearest_parent()) parent->refresh();
    if (!opens()) return;
  }
  for (const auto& name : below) {
    place.append("/").append(name);
    if (!opens()) return;
  }
}

Result<Listing>
PosixTier::list_with_retry(const std::function<Result<Listing>()>& list_once) const {
  auto listing = list_once();
  if (failed_as(listing, &Error::is_race)) {
    revalidate({k_format_directory});
    listing = list_once();
  }
  return failed_as(listing, ErrorKind::missing) ? Listing{} : std::move(listing);
}

Result<File> PosixTier::nearest_parent() const {
  for (std::string above = parent_of(path());; above = parent_of(above)) {
    auto directory = m_file_system->top().directory(above, Links::follow);
    const bool is_absent =
        failed_as(directory, ErrorKind::missing) || failed_as(directory, ErrorKind::not_directory);
    if (!is_absent || above.empty()) return directory;
  }
}

} // namespace jitstash
