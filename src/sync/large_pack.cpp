#include "sync/large_pack.h"

#include "node/local_disk_usage.h"
#include "pack/pack.h"
#include "util/quantity.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

// A file server sends about this much in the time of one request.
constexpr std::uint64_t k_bytes_per_single_fetch = 512 * k_kib;
constexpr std::uint64_t k_fewest_single_fetches = 32;
// A tier that gives 64 MiB in one timeout gives this in a quarter.
constexpr std::uint64_t k_copied_at_once = 16 * k_mib;
constexpr std::uint64_t k_read_at_once = k_mib;

} // namespace

LargePack::LargePack(Node& node, std::size_t tier, const LoadedPack& pack,
                     std::string_view namespace_name)
    : m_node(&node), m_tier(node.tiers()[tier]), m_pack(&pack), m_namespace(namespace_name) {}

template <class T, class Read> Result<T> LargePack::read(Deadline deadline, Read read_from) const {
  const auto [device, inode] = m_node->directory().root().status().value_or(FileStatus{}).identity;
  const auto work = [tier = m_tier, pack = m_pack->known.ref, read_from,
                     node = fmt::format("{} {}", device, inode)]() -> Result<T> {
    return read_from(*TRY(tier->keep_open(pack, node)));
  };
  return AbandonableTask<T>(m_tier->path(), work).await(deadline);
}

Result<Record> LargePack::fetch(const Slot& slot, Deadline deadline) const {
  return read<Record>(deadline, [slot](const Source& pack) { return read_record(pack, slot); });
}

bool LargePack::has_room(std::uint64_t bytes) const {
  const NodeDirectory& directory = m_node->directory();
  if (bytes > directory.room() / 2) return false;
  const std::uint64_t limit = m_node->settings().local_max_size;
  if (limit == k_unlimited) return true;
  // The node's copy of a tier is evicted as a whole, so it must leave room for all else.
  const std::uint64_t of_tier = measure_tree(directory.root(), parent_of(m_pack->copy_path)).bytes;
  return of_tier + bytes <= limit / 2 &&
         LocalDiskUsage(*m_node, nullptr, false).bytes() + bytes <= limit;
}

Result<bool> LargePack::copy(std::uint64_t from, std::uint64_t to, Deadline deadline) const {
  const Deadline stop = fraction_of(deadline, 1, 4);
  if (!has_room(to - from)) return false;
  const File file = TRY(m_pack->partial->open_to_append(m_node->directory()));
  std::uint64_t at = from;
  while (at < to && !has_passed(stop)) {
    // An abandoned task must not write, since another process may be appending by then.
    const std::size_t size = std::min(k_read_at_once, to - at);
    TRY(file.write(TRY(read<std::string>(
        deadline, [at, size](const Source& pack) { return pack.read(at, size); }))));
    at += size;
  }
  m_node->log().write(
      "fetch", m_namespace,
      fmt::format("from {}: {} of a large pack", m_tier->path(), human_size(at - from)));
  return at == to;
}

void LargePack::copy_more_if_due(Deadline deadline) const {
  if (!m_pack->partial) return;
  const PartialCopy& partial = *m_pack->partial;
  const NodeDirectory& directory = m_node->directory();
  const std::uint64_t fetches = partial.count_single_fetch(directory).value_or(0);
  if (fetches < std::max(k_fewest_single_fetches, partial.full_size() / k_bytes_per_single_fetch))
    return;
  const std::uint64_t from = partial.next_offset(directory);
  const std::string stopped_flag = "no copy " + m_pack->copy_path;
  // With little time left, a healthy tier would be taken for a hung one.
  if (from == partial.last_offset() || time_left(deadline) < m_node->settings().timeout / 2 ||
      m_node->job_flags().is_set(stopped_flag)) {
    return;
  }
  // One lock serves all packs, so that two processes cannot both take the last room.
  const auto held = m_node->locks().acquire(digest("partial copy"), LockUse::transfer,
                                            fraction_of(deadline, 1, 4));
  if (partial.next_offset(directory) != from || m_node->job_flags().is_set(stopped_flag)) return;
  // If the lock's holder is stopped or stuck, no further lookup must wait for it.
  const std::uint64_t to = std::min(from + k_copied_at_once, partial.last_offset());
  const auto copied =
      held && !m_node->warnings().is_down(*m_tier) ? copy(from, to, deadline) : false;
  // Any other failure costs no entry. If it lasts, a single fetch reports it.
  if (failed_as(copied, ErrorKind::timeout))
    m_node->warnings().note_read_failure(*m_tier, copied.error());
  if (!copied.value_or(false)) m_node->job_flags().set(stopped_flag);
}

} // namespace jitstash
