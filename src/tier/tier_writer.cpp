#include "tier/tier_writer.h"

#include "pack/merge.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr auto k_unfinished_lifetime = std::chrono::hours(1);
constexpr int k_most_unfinished_removed = 8;

bool is_own_pack(const FileStatus& status, uid_t self) {
  return status.is_file() && status.owner == self && !status.others_can_write();
}

} // namespace

bool is_ours(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) && Digest::from_hex(name.substr(0, name.size() - suffix.size()));
}

WritePolicy WritePolicy::of(const Settings& settings) {
  const bool fallback = settings.tier_is_fallback;
  return {!settings.write.empty(), fallback ? TierAccess{} : settings.create, fallback};
}

Result<StoredPack> UnfinishedPack::commit() {
  Index index = TRY(m_writer.finish());
  TRY(m_unfinished.file().sync());
  const FileStatus status = TRY(m_unfinished.file().status());
  if (!is_own_pack(status, m_self)) {
    return fail(ErrorKind::untrusted, parent_of(m_unfinished.file().path()),
                "the file system does not keep owners and modes, so no reader would trust a pack");
  }
  const PackRef ref{m_path, status.size, status.modified, m_self};
  TRY(m_unfinished.commit(ref.name()));
  return StoredPack{ref, std::move(index)};
}

Result<TierWriter> TierWriter::open(const Tier& tier, const std::string& name, WritePolicy policy) {
  auto writer = open_as_cached(tier, name, policy);
  if (!failed_as(writer, &Error::is_race)) return writer;
  tier.revalidate({k_format_directory, std::to_string(tier.trust().self), name});
  return open_as_cached(tier, name, policy);
}

Result<TierWriter> TierWriter::open_as_cached(const Tier& tier, const std::string& name,
                                              WritePolicy policy) {
  const auto refuse = [&](std::string cause) {
    return fail(ErrorKind::read_only, tier.path(), std::move(cause));
  };
  const uid_t self = tier.trust().self;
  if (policy.only_own) {
    const auto status = tier.file_system().top().status(tier.path());
    if (status && status->owner != self) return refuse("it belongs to another user");
  }
  auto top = ensure_tier(tier.file_system(), tier.path(), policy.create);
  if (failed_as(top, ErrorKind::not_directory)) return refuse("it is not a directory");
  const File root = TRY(std::move(top));
  if (!policy.even_promoted && is_promoted(root)) {
    return refuse("it is promoted, and JITSTASH_WRITE does not name it");
  }
  const File format = TRY(ensure_format_directory(root));
  // The group's bits also show what an access control list grants.
  const FileStatus access = TRY(root.status());
  const bool is_private = access.owner == self && (access.mode & (S_IRWXG | S_IRWXO)) == 0;

  const std::string user = std::to_string(self);
  const File own = TRY(ensure_directory(format, user, k_tier_directory_mode));
  if (const uid_t owner = TRY(own.status()).owner; owner != self || owner == k_nobody) {
    return refuse(fmt::format("{} belongs to uid {}", own.path(), owner));
  }
  File directory = TRY(ensure_directory(own, name, k_tier_directory_mode));
  // So far, the server may not have been asked. A usage record is not worth the request.
  if (!name.starts_with('.')) TRY(directory.open(".", O_RDONLY | O_DIRECTORY));
  return TierWriter(std::move(directory), fmt::format("{}/{}/", user, name), self, is_private);
}

Result<AtomicFile> TierWriter::create(const std::string& name) const {
  AtomicFile unfinished = TRY(AtomicFile::create(m_directory, name, k_tier_file_mode));
  if ((TRY(unfinished.file().status()).mode & ALLPERMS) != k_tier_file_mode) {
    TRY(unfinished.file().set_mode(k_tier_file_mode));
  }
  return unfinished;
}

Result<std::unique_ptr<UnfinishedPack>> TierWriter::begin(const std::string& name) const {
  const std::string pack_name = name + std::string(k_pack_suffix);
  auto claimed = create(name + std::string(k_unfinished_suffix));
  if (failed_as(claimed, ErrorKind::exists)) return nullptr;
  AtomicFile unfinished = TRY(std::move(claimed));
  // The claim is free again once its winner has renamed it.
  if (m_directory.status(pack_name)) return nullptr;
  return std::make_unique<UnfinishedPack>(std::move(unfinished), m_prefix + pack_name, m_self);
}

Result<std::optional<StoredPack>>
TierWriter::store(const std::string& name,
                  const std::function<Result<void>(PackWriter&)>& fill) const {
  const auto unfinished = TRY(begin(name));
  if (!unfinished) return std::nullopt;
  TRY(fill(unfinished->writer()));
  return unfinished->commit();
}

Result<std::optional<AtomicFile>> TierWriter::claim(Time now, Duration lifetime) const {
  if (const auto held = m_directory.status(k_claim)) {
    if (now - held->modified < lifetime) return std::nullopt;
    best_effort(m_directory.remove(k_claim));
  }
  auto claimed = AtomicFile::create(m_directory, k_claim, k_tier_file_mode);
  if (failed_as(claimed, ErrorKind::exists)) return std::nullopt;
  return claimed;
}

Result<std::vector<std::string>> TierWriter::choose_inputs(const std::vector<PackRef>& damaged,
                                                           Time now) const {
  std::vector<std::string> inputs;
  std::vector<std::string> sound;
  std::vector<std::uint64_t> sizes;
  int removed = 0;
  for (const auto& name : TRY(m_directory.list())) {
    const bool is_unfinished = is_ours(name, k_unfinished_suffix);
    if (!is_unfinished && !is_ours(name, k_pack_suffix)) continue;
    const auto status = m_directory.status(name);
    if (!status || !is_own_pack(*status, m_self)) continue;
    if (is_unfinished) {
      if (now - status->modified > k_unfinished_lifetime && removed++ < k_most_unfinished_removed) {
        best_effort(m_directory.remove(name));
      }
    } else if (std::ranges::count(damaged, m_prefix + name, &PackRef::path) > 0) {
      inputs.push_back(name);
    } else {
      sound.push_back(name);
      sizes.push_back(status->size);
    }
  }
  for (const std::size_t chosen : choose_merge(sizes)) inputs.push_back(sound[chosen]);
  return inputs;
}

Result<void> TierWriter::compact(const std::vector<PackRef>& damaged, Time now, Duration lifetime,
                                 Deadline deadline) const {
  const auto inputs = TRY(choose_inputs(damaged, now));
  if (inputs.empty()) return {};
  const auto claimed = TRY(claim(now, lifetime));
  if (!claimed) return {};
  auto merged = merge_packs(inputs, deadline);
  return has_passed(deadline) ? Result<void>() : merged;
}

Result<void> TierWriter::merge_packs(const std::vector<std::string>& names,
                                     Deadline deadline) const {
  std::vector<Pack> packs;
  std::vector<std::string> opened;
  for (const auto& name : names) {
    auto file = m_directory.open_to_read(name);
    // The result is ours, so it may hold only what nobody else could have written.
    if (!file || !is_own_pack(file->status().value_or(FileStatus{}), m_self)) continue;
    if (auto pack = Pack::open(std::move(*file))) {
      packs.push_back(std::move(*pack));
      opened.push_back(name);
    }
  }

  ReadErrors errors(packs.size());
  if (std::ranges::any_of(packs, [](const Pack& pack) { return !pack.index().slots().empty(); })) {
    const auto stored = TRY(store(random_name(), [&](PackWriter& writer) {
      writer.give_up_at(deadline);
      return merge(packs, writer).map([&](const auto& read) { errors = read; });
    }));
    if (!stored) return {};
  }
  packs.clear(); // NFS keeps a removed file under another name for as long as it is open.
  for (std::size_t i = 0; i < opened.size(); ++i) {
    if (!errors[i]) best_effort(m_directory.remove(opened[i]));
  }
  return {};
}

} // namespace jitstash
