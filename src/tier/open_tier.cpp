#include "tier/open_tier.h"

#include "tier/posix/directory_tier.h"
#include "tier/posix/exported_tier.h"

namespace jitstash {
namespace {

/// Passes each call to the kind of tier that is at the path now.
class TierAtPath final : public Tier {
public:
  TierAtPath(FileSystem& file_system, const std::string& path, const Trust& trust)
      : Tier(path, trust), m_file_system(&file_system), m_directory(file_system, path, trust),
        m_file(file_system, path, trust) {}

  Result<TierDescription> describe() const override { return ask(&Tier::describe); }
  Result<void> check_is_tier() const override { return ask(&Tier::check_is_tier); }
  Result<Listing> list(std::string_view namespace_name) const override {
    return ask(&Tier::list, namespace_name);
  }
  Result<std::unique_ptr<const TierWriter>> open_writer(std::string_view namespace_name,
                                                        const WritePolicy& policy) const override {
    return ask(&Tier::open_writer, namespace_name, policy);
  }
  Result<void> try_writing(const WritePolicy& policy) const override {
    return ask(&Tier::try_writing, policy);
  }
  Result<Listing> list_own() const override { return ask(&Tier::list_own); }
  Result<void> mark_promoted() const override { return ask(&Tier::mark_promoted); }
  Result<std::vector<uid_t>> list_users() const override { return ask(&Tier::list_users); }
  Result<std::unique_ptr<const UsageStore>> open_usage_of(uid_t user) const override {
    return ask(&Tier::open_usage_of, user);
  }
  Result<std::unique_ptr<const UsageStore>>
  open_own_usage(const WritePolicy& policy) const override {
    return ask(&Tier::open_own_usage, policy);
  }

  Result<std::unique_ptr<const Source>> open(const PackRef& pack) const override {
    return holder_of(pack).open(pack);
  }
  Result<std::shared_ptr<const Source>> keep_open(const PackRef& pack,
                                                  std::string_view node) const override {
    return holder_of(pack).keep_open(pack, node);
  }
  Result<void> remove(const PackRef& pack) const override { return holder_of(pack).remove(pack); }
  bool is_own(const PackRef& pack) const override { return holder_of(pack).is_own(pack); }

  // For a path that is no directory, the directory's answers to these are right too.
  Time local_time() const override { return m_directory.local_time(); }
  bool may_hide_entries_of(const std::set<uid_t>& users, const Error& problem) const override {
    return m_directory.may_hide_entries_of(users, problem);
  }
  std::vector<Leftover> list_leftovers() const override { return m_directory.list_leftovers(); }
  std::uint64_t own_usage_size() const override { return m_directory.own_usage_size(); }

private:
  std::shared_ptr<const Tier> with_trust(Trust trust) const override {
    return open_tier(path(), trust, *m_file_system);
  }

  const Tier& holder_of(const PackRef& pack) const {
    if (pack.is_bundle()) return m_file;
    return m_directory;
  }

  /// Tries the directory first, so that finding out the kind costs a directory no operation.
  template <class T, class... Parameters, class... Arguments>
  Result<T> ask(Result<T> (Tier::*call)(Parameters...) const, const Arguments&... arguments) const {
    auto result = (m_directory.*call)(arguments...);
    const bool is_file =
        failed_as(result, ErrorKind::not_directory) && result.error().subject == path();
    if (is_file) return (m_file.*call)(arguments...);
    return result;
  }

  FileSystem* m_file_system;
  DirectoryTier m_directory;
  ExportedTier m_file;
};

} // namespace

std::shared_ptr<const Tier> open_tier(const std::string& location, const Trust& trust,
                                      FileSystem& file_system) {
  return std::make_shared<const TierAtPath>(file_system, location, trust);
}

} // namespace jitstash
