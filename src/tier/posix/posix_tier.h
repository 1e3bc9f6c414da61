#pragma once

#include "os/file_system.h"
#include "tier/tier.h"
#include "util/mutex.h"

namespace jitstash {

/// Implements what the tiers on a file system have in common.
class PosixTier : public Tier {
public:
  PosixTier(FileSystem& file_system, std::string path, Trust trust)
      : Tier(std::move(path), std::move(trust)), m_file_system(&file_system) {}

  Time local_time() const override { return m_file_system->now(); }
  Result<std::unique_ptr<const Source>> open(const PackRef& pack) const override;
  Result<std::shared_ptr<const Source>> keep_open(const PackRef& pack,
                                                  std::string_view node) const override;

protected:
  FileSystem& file_system() const { return *m_file_system; }
  /// Makes this node notice that the tier, or a directory `below` it, was deleted or made anew.
  /// NFS keeps the old directories until one is really opened by its full path.
  void revalidate(const std::vector<std::string>& below) const;
  /// Calls `list_once`, and again after a race. A missing tier gives an empty listing.
  Result<Listing> list_with_retry(const std::function<Result<Listing>()>& list_once) const;
  /// Opens the nearest directory above the tier that exists.
  Result<File> nearest_parent() const;
  Failure replaced() const { return fail(ErrorKind::stale, path(), "a pack was replaced"); }

private:
  /// Opens the pack, and applies the trust rule to the open file.
  virtual Result<File> open_file(const PackRef& pack) const = 0;
  virtual std::string path_of(const PackRef& pack) const = 0;

  FileSystem* m_file_system;
  mutable std::map<std::string, std::shared_ptr<const File>>
      m_open_packs GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
