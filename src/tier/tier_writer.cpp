#include "tier/tier_writer.h"

#include "base/files.h"
#include "base/text.h"
#include "pack/merge.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

namespace jitstash {
namespace {

// The tier's top directory alone decides who can read it, so that sharing it is one chmod.
constexpr mode_t k_tier_mode = 0700;
constexpr mode_t k_directory_mode = 0755;
constexpr mode_t k_pack_mode = 0644;

constexpr std::string_view k_draft_suffix = ".tmp";
constexpr const char* k_merge_claim = "merge.claim";
constexpr auto k_draft_lifetime = std::chrono::hours(1);
constexpr int k_most_drafts_removed = 8;

/// Whether jitstash wrote a file of this name, and so may delete it.
bool is_ours(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) && Digest::from_hex(name.substr(0, name.size() - suffix.size()));
}

} // namespace

Result<TierWriter> TierWriter::open(const Tier& tier, std::string_view space) {
  const std::string name = to_file_name(space);
  auto writer = open_as_cached(tier, name);
  if (!failed_as(writer, ErrorKind::missing)) return writer;
  tier.revalidate({k_format_directory, std::to_string(tier.trust().self), name});
  return open_as_cached(tier, name);
}

Result<TierWriter> TierWriter::open_as_cached(const Tier& tier, const std::string& space) {
  const File root = TRY(ensure_path(tier.file_system().top(), tier.path(), k_tier_mode));
  // Whoever may write the tier may add a directory of their own to v1/, and remove no other.
  const mode_t open_to = TRY(root.status()).mode & (S_IWGRP | S_IWOTH);
  const mode_t format_mode = k_directory_mode | (open_to != 0 ? open_to | S_ISVTX : 0);
  const File format = TRY(ensure_directory(root, k_format_directory, format_mode));

  const uid_t self = tier.trust().self;
  const std::string user = std::to_string(self);
  const File own = TRY(ensure_directory(format, user, k_directory_mode));
  const uid_t owner = TRY(own.status()).owner;
  if (owner != self || !TierTrust(tier.trust(), root).admits(owner)) {
    return fail(ErrorKind::read_only, own.path(), fmt::format("it belongs to uid {}", owner));
  }
  File directory = TRY(ensure_directory(own, space, k_directory_mode));
  TRY(directory.open(".", O_RDONLY | O_DIRECTORY)); // So far, the server may not have been asked.
  return TierWriter(std::move(directory), fmt::format("{}/{}/", user, space), self);
}

bool TierWriter::is_own_pack(const FileStatus& status) const {
  return status.is_file() && status.owner == m_self && !status.others_can_write();
}

Result<std::optional<StoredPack>>
TierWriter::store(const std::string& name,
                  const std::function<Result<void>(PackWriter&)>& fill) const {
  const std::string pack_name = name + std::string(k_pack_suffix);
  auto claimed = Draft::create(m_directory, name + std::string(k_draft_suffix), k_pack_mode);
  if (failed_as(claimed, ErrorKind::exists)) return std::nullopt;
  Draft draft = TRY(std::move(claimed));
  // The claim is free again once its winner has renamed it.
  if (m_directory.status(pack_name)) return std::nullopt;

  if ((TRY(draft.file().status()).mode & ALLPERMS) != k_pack_mode) {
    TRY(draft.file().set_mode(k_pack_mode));
  }
  PackWriter writer(draft.file());
  TRY(fill(writer));
  Index index = TRY(writer.finish());
  TRY(draft.file().sync());
  const FileStatus status = TRY(draft.file().status());
  if (!is_own_pack(status)) {
    return fail(ErrorKind::untrusted, m_directory.path(),
                "the file system does not keep owners and modes, so no reader would trust a pack");
  }
  TRY(draft.commit(pack_name));
  return StoredPack{{m_prefix + pack_name, status.size, status.modified}, std::move(index)};
}

Result<std::vector<std::string>> TierWriter::choose_inputs(const std::vector<PackRef>& damaged,
                                                           Time now) const {
  std::vector<std::string> inputs;
  std::vector<std::string> sound;
  std::vector<std::uint64_t> sizes;
  int removed = 0;
  for (const auto& name : TRY(m_directory.list())) {
    const bool is_draft = is_ours(name, k_draft_suffix);
    if (!is_draft && !is_ours(name, k_pack_suffix)) continue;
    const auto status = m_directory.status(name);
    if (!status || !is_own_pack(*status)) continue;
    if (is_draft) {
      if (now - status->modified > k_draft_lifetime && removed++ < k_most_drafts_removed) {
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

Result<void> TierWriter::compact(const std::vector<PackRef>& damaged, Time now,
                                 Duration patience) const {
  const auto inputs = TRY(choose_inputs(damaged, now));
  if (inputs.empty()) return {};

  if (const auto held = m_directory.status(k_merge_claim)) {
    if (now - held->modified < patience) return {};
    best_effort(m_directory.remove(k_merge_claim));
  }
  auto claimed = Draft::create(m_directory, k_merge_claim, k_pack_mode);
  if (failed_as(claimed, ErrorKind::exists)) return {};
  const Draft claim = TRY(std::move(claimed));
  return merge_packs(inputs);
}

Result<void> TierWriter::merge_packs(const std::vector<std::string>& names) const {
  std::vector<Pack> packs;
  std::vector<std::string> opened;
  for (const auto& name : names) {
    auto file = m_directory.open_to_read(name);
    // The result is ours, so it may hold only what nobody else could have written.
    if (!file || !is_own_pack(file->status().value_or(FileStatus{}))) continue;
    if (auto pack = Pack::open(std::move(*file))) {
      packs.push_back(std::move(*pack));
      opened.push_back(name);
    }
  }

  std::vector<bool> complete(packs.size(), true);
  if (std::ranges::any_of(packs, [](const Pack& pack) { return !pack.index().slots().empty(); })) {
    const auto stored = TRY(store(random_name(), [&](PackWriter& writer) {
      return merge(packs, writer).map([&](const auto& read) { complete = read; });
    }));
    if (!stored) return {};
  }
  packs.clear(); // NFS keeps a removed file under another name for as long as it is open.
  for (std::size_t i = 0; i < opened.size(); ++i) {
    if (complete[i]) best_effort(m_directory.remove(opened[i]));
  }
  return {};
}

} // namespace jitstash
