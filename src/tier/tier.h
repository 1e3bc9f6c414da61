#pragma once

#include "pack/index.h"
#include "pack/record.h"
#include "tier/access.h"
#include "tier/trust.h"

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace jitstash {

constexpr std::string_view k_pack_suffix = ".pack";

/// A pack as a listing showed it.
struct PackRef {
  std::string path; ///< Below v1/: "<user>/<namespace>/<name>.pack". Empty if the tier is a file.
  std::uint64_t size = 0;
  Time modified;
  uid_t owner = 0;
  Owner extra_owner = k_no_owner; ///< If only a wider trust admits it.

  bool operator==(const PackRef&) const = default;

  /// A file name that changes if the pack is replaced, cut off or written to.
  [[nodiscard]] std::string version() const;
  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
  /// That of its namespace.
  [[nodiscard]] std::string directory() const;
  [[nodiscard]] bool is_bundle() const { return path.empty(); }
};

std::uint64_t total_size(std::span<const PackRef> packs);

/// Returns how long reading `bytes` may take. `timeout` is meant for one fetch of the usual size.
Duration time_to_read(std::uint64_t bytes, Duration timeout);

struct Listing {
  std::vector<PackRef> packs;
  std::vector<Error> skipped; ///< Packs and directories that are untrusted or unreadable.
};

/// A directory of packs, or one exported file, on a file system that may be shared, purged at any
/// time, or hung. Any call may block for ever, so callers make it an AbandonableTask. It is
/// thread-safe.
///
/// Readers take no lock and follow no link below the top directory. A pack never changes once it
/// has its name; it can only vanish.
class Tier {
public:
  Tier(FileSystem& file_system, std::string path, Trust trust)
      : m_file_system(&file_system), m_path(std::move(path)), m_trust(std::move(trust)) {}

  [[nodiscard]] const std::string& path() const { return m_path; }
  [[nodiscard]] FileSystem& file_system() const { return *m_file_system; }
  [[nodiscard]] const Trust& trust() const { return m_trust; }

  /// The trusted packs of one namespace, or of all if `namespace_name` is empty. A missing tier has
  /// none.
  [[nodiscard]] Result<Listing> list(std::string_view namespace_name) const;

  /// The packs in this user's own directory. It costs nothing for other users.
  [[nodiscard]] Result<Listing> list_own() const;

  /// v1/<user>
  [[nodiscard]] Result<File> user_directory(const std::string& user) const;

  /// Makes this node notice that the tier or a directory `below` it was deleted or made anew.
  /// NFS keeps the old directories until one is really opened by its full path.
  void revalidate(const std::vector<std::string>& below) const;

  /// Opens a pack, and applies the trust rule to the open file.
  [[nodiscard]] Result<File> open(const PackRef& pack) const;

  /// The further owners that whatever is compiled after loading this record inherits. Nothing if
  /// the record holds code that is not trusted. It touches no file.
  [[nodiscard]] std::optional<Owners> admit(const PackRef& pack, const Record& record) const;

  /// One record. The pack stays open, so that further reads cost no metadata operation. Processes
  /// that name the same `node`, and so have the same trust, open it once between them.
  [[nodiscard]] Result<Record> read(const PackRef& pack, const Slot& slot,
                                    std::string_view node) const;

private:
  [[nodiscard]] Result<std::pair<File, PackRef>> open_bundle() const;

  FileSystem* m_file_system;
  std::string m_path;
  Trust m_trust;
  mutable std::map<std::string, std::shared_ptr<const File>> m_open_packs;
};

} // namespace jitstash
