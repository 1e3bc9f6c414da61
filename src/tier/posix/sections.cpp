#include "tier/posix/sections.h"

#include "os/files.h"
#include "tier/posix/layout.h"

#include <sys/stat.h>

namespace jitstash {
namespace {

bool is_own_pack(const FileStatus& status, uid_t self) {
  return status.is_file() && status.owner == self && !status.others_can_write();
}

/// Begins a file that all can read. Fails with `exists` if the name is taken.
Result<AtomicFile> create_unfinished(const File& directory, const std::string& name) {
  AtomicFile unfinished =
      TRY(AtomicFile::create(directory, name + std::string(k_unfinished_suffix), k_tier_file_mode));
  unfinished.file().keep_writes_killable();
  return unfinished;
}

/// The file is never committed, and so is removed with the claim.
struct ClaimFile final : Claim {
  explicit ClaimFile(AtomicFile created) : file(std::move(created)) {}

  AtomicFile file;
};

/// Implements TierSection's part of `Interface` on a directory.
template <class Interface> class DirectorySection : public Interface {
public:
  explicit DirectorySection(File directory)
      : m_directory(std::make_shared<const File>(std::move(directory))) {}

  const std::string& path() const override { return m_directory->path(); }

  Result<Time> server_time() const override {
    const AtomicFile probe = TRY(create_unfinished(*m_directory, random_name()));
    return TRY(probe.file().status()).modified + k_file_clock_lag;
  }

  Result<std::unique_ptr<Claim>> claim(Time now, Duration lifetime) const override {
    if (const auto held = m_directory->status(k_claim)) {
      if (now - held->modified < lifetime) return nullptr;
      best_effort(m_directory->remove(k_claim));
    }
    auto claimed = AtomicFile::create(*m_directory, k_claim, k_tier_file_mode);
    if (failed_as(claimed, ErrorKind::exists)) return nullptr;
    return std::make_unique<ClaimFile>(TRY(std::move(claimed)));
  }

protected:
  std::shared_ptr<const File> m_directory;
};

class PackFile final : public PackSink {
public:
  PackFile(AtomicFile unfinished, std::string pack_path, uid_t self)
      : m_unfinished(std::move(unfinished)), m_pack_path(std::move(pack_path)), m_self(self) {}

  const std::string& path() const override { return m_unfinished.file().path(); }
  Result<void> write(std::string_view bytes) const override {
    return m_unfinished.file().write(bytes);
  }
  Result<void> sync() const override { return m_unfinished.file().sync(); }
  Result<void> sync_and_uncache() const override { return m_unfinished.file().sync_and_uncache(); }

  Result<PackRef> commit() override {
    TRY(sync());
    const FileStatus status = TRY(m_unfinished.file().status());
    if (!is_own_pack(status, m_self)) {
      return fail(
          ErrorKind::untrusted, parent_of(path()),
          "the file system does not keep owners and modes, so no reader would trust a pack");
    }
    PackRef ref{m_pack_path, status.size, status.modified, m_self};
    TRY(m_unfinished.commit(ref.name()));
    return ref;
  }

private:
  AtomicFile m_unfinished;
  std::string m_pack_path; ///< It becomes PackRef::path.
  uid_t m_self;
};

class PackSection final : public DirectorySection<TierWriter> {
public:
  PackSection(File directory, std::string prefix, uid_t self, bool is_private)
      : DirectorySection(std::move(directory)), m_prefix(std::move(prefix)), m_self(self),
        m_is_private(is_private) {}

  bool is_private() const override { return m_is_private; }

  Result<std::unique_ptr<PackSink>> begin(const std::string& name) const override {
    auto created = create_unfinished(*m_directory, name);
    if (failed_as(created, ErrorKind::exists)) return nullptr;
    AtomicFile unfinished = TRY(std::move(created));
    // The temporary name is free again once its first user has renamed the file.
    const std::string pack_name = name + std::string(k_pack_suffix);
    if (m_directory->status(pack_name)) return nullptr;
    return std::make_unique<PackFile>(std::move(unfinished), m_prefix + pack_name, m_self);
  }

  Result<Contents> list() const override {
    const auto names = TRY(m_directory->list());
    Contents contents{{}, leftovers_among(m_directory, names)};
    for (const auto& name : names) {
      if (!is_generated_name(name, k_pack_suffix)) continue;
      const auto status = m_directory->status(name);
      if (!status || !is_own_pack(*status, m_self)) continue;
      contents.packs.push_back({m_prefix + name, status->size, status->modified, m_self});
    }
    return contents;
  }

  Result<std::unique_ptr<const Source>> open(const PackRef& pack) const override {
    File file = TRY(m_directory->open_to_read(pack.name()));
    if (!is_own_pack(TRY(file.status()), m_self)) {
      return fail(ErrorKind::untrusted, file.path(), "another user could have written it");
    }
    return std::make_unique<const File>(std::move(file));
  }

  Result<void> remove(const PackRef& pack) const override {
    return m_directory->remove(pack.name());
  }

private:
  std::string m_prefix;
  uid_t m_self;
  bool m_is_private;
};

class UsageSection final : public DirectorySection<UsageStore> {
public:
  UsageSection(File directory, std::optional<uid_t> required_owner)
      : DirectorySection(std::move(directory)), m_required_owner(required_owner) {}

  Result<std::vector<std::string>> list() const override {
    if (m_required_owner && TRY(m_directory->status()).owner != *m_required_owner) return {};
    return m_directory->list();
  }

  Result<std::string> read(const std::string& name, std::uint64_t limit) const override {
    return read_plain_file(*m_directory, name, limit);
  }

  Result<void> write(const std::string& name, const Content& content) const override {
    AtomicFile unfinished = TRY(create_unfinished(*m_directory, random_name()));
    const Time created = TRY(unfinished.file().status()).modified;
    const std::string bytes = TRY(content(created - m_directory->file_system().now()));
    TRY(unfinished.file().write(bytes));
    return unfinished.commit(name);
  }

  Result<void> remove(const std::string& name) const override { return m_directory->remove(name); }

private:
  std::optional<uid_t> m_required_owner;
};

} // namespace

std::unique_ptr<const TierWriter> pack_section(File directory, std::string prefix, uid_t self,
                                               bool is_private) {
  return std::make_unique<const PackSection>(std::move(directory), std::move(prefix), self,
                                             is_private);
}

std::unique_ptr<const UsageStore> usage_section(File directory,
                                                std::optional<uid_t> required_owner) {
  return std::make_unique<const UsageSection>(std::move(directory), required_owner);
}

std::vector<Leftover> leftovers_among(const std::shared_ptr<const File>& directory,
                                      const std::vector<std::string>& names) {
  std::vector<Leftover> leftovers;
  for (const auto& name : names) {
    if (!is_generated_name(name, k_unfinished_suffix) && name != k_claim) continue;
    const auto status = directory->status(name);
    if (!status || !status->is_file()) continue;
    leftovers.push_back({Leftover::Kind::unfinished_file, status->modified,
                         [directory, name] { return directory->remove(name); }});
  }
  return leftovers;
}

} // namespace jitstash
