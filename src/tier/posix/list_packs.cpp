#include "tier/posix/list_packs.h"

#include "tier/posix/layout.h"
#include "util/quantity.h"
#include "util/text.h"

#include <sys/stat.h>

namespace jitstash {
namespace {

constexpr int k_most_attempts_to_list = 8;
// Telling the user what was skipped must not cost a look-up for each of a facility's users.
constexpr int k_most_untrusted_users_examined = 3;

class Lister {
public:
  Lister(TierTrust trust, std::string_view namespace_name)
      : m_trust(std::move(trust)), m_namespace(to_file_name(namespace_name)) {}

  Listing list(const File& format, const std::vector<std::string>& users) {
    for (const auto& user : users) {
      // The name is no reason to trust a directory, but reason enough not to look at one.
      const bool is_skipped = m_untrusted_users >= k_most_untrusted_users_examined &&
                              !m_trust.might_admit(leading_number<uid_t>(user));
      if (!is_skipped) note(add_user(format, user));
    }
    return std::move(m_listing);
  }

private:
  void note(const Result<void>& result) {
    if (!result && result.error().kind != ErrorKind::missing) {
      m_listing.skipped.push_back(result.error());
    }
  }

  Result<void> add_user(const File& format, const std::string& user) {
    if (!is_plain_name(user) || !TRY(is_directory(format, user))) return {};
    const File directory = TRY(format.directory(user));
    if (const FileStatus status = TRY(directory.status()); !m_trust.admit(status)) {
      const bool relevant =
          m_namespace.empty() ||
          (m_untrusted_users++ < k_most_untrusted_users_examined && directory.status(m_namespace));
      if (!relevant) return {};
      return m_trust.refusal(status, directory.path());
    }
    if (!m_namespace.empty()) return add_namespace(directory, user, m_namespace);
    for (const auto& namespace_name : TRY(directory.list())) {
      if (is_plain_name(namespace_name)) note(add_namespace(directory, user, namespace_name));
    }
    return {};
  }

  Result<void> add_namespace(const File& parent, const std::string& user,
                             const std::string& namespace_name) {
    auto is_there = is_directory(parent, namespace_name);
    if (failed_as(is_there, ErrorKind::missing)) {
      parent.refresh();
      is_there = is_directory(parent, namespace_name);
    }
    if (!TRY(std::move(is_there))) return {};
    const File directory = TRY(parent.directory(namespace_name));
    // A pack that vanishes here was merged into one that the listing may lack.
    for (int attempt = 1;; ++attempt) {
      const std::size_t before = m_listing.packs.size();
      bool raced = false;
      for (const auto& name : TRY(directory.list())) {
        if (!name.ends_with(k_pack_suffix) || !is_plain_name(name)) continue;
        const auto added = add_pack(directory, name, join({user, namespace_name, name}, "/"));
        raced = raced || failed_as(added, ErrorKind::missing);
        note(added);
      }
      if (!raced) return {};
      if (attempt == k_most_attempts_to_list) {
        return fail(ErrorKind::stale, directory.path(), "its packs keep changing");
      }
      m_listing.packs.resize(before);
    }
  }

  Result<void> add_pack(const File& directory, const std::string& name, std::string path) {
    const FileStatus status = TRY(directory.status(name));
    const Owner extra_owner = TRY(m_trust.admit_pack(status, directory.path_of(name)));
    m_listing.packs.push_back(
        {std::move(path), status.size, status.modified, status.owner, extra_owner});
    return {};
  }

  /// A link may hide entries, so a listing of the whole tier reports it.
  Result<bool> is_directory(const File& parent, const std::string& name) const {
    const FileStatus status = TRY(parent.status(name));
    if (!S_ISLNK(status.mode) || !m_namespace.empty()) return status.is_directory();
    return fail(ErrorKind::untrusted, parent.path_of(name), "it is a link; move its target here");
  }

  /// Returns whether jitstash could have chosen the name. The dot files of editors and purgers fail
  /// this.
  static bool is_plain_name(const std::string& name) {
    return to_file_name(from_file_name(name)) == name;
  }

  TierTrust m_trust;
  std::string m_namespace;
  Listing m_listing;
  int m_untrusted_users = 0;
};

} // namespace

Listing list_packs(const File& format, const std::vector<std::string>& users,
                   std::string_view namespace_name, TierTrust trust) {
  return Lister(std::move(trust), namespace_name).list(format, users);
}

} // namespace jitstash
