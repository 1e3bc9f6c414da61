#include "sync/partial_copy.h"

#include "pack/pack.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

Result<File> open_or_make(const NodeDirectory& node, const std::string& name) {
  const auto open = [&] {
    return node.root().open(name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
  };
  auto file = open();
  if (!failed_as(file, ErrorKind::missing)) return file;
  TRY(node.write(name, ""));
  return open();
}

} // namespace

PartialCopy::PartialCopy(const std::string& stem, const Index& index, bool keep_open)
    : m_counter_path(stem + ".fetches"), m_keep_open(keep_open) {
  // In an exported file, the records of other namespaces lie before and after ours.
  if (!index.slots().empty()) m_start = index.slots().front().offset;
  for (const Slot& slot : index.slots()) {
    m_start = std::min(m_start, slot.offset);
    m_end = std::max(m_end, slot.offset + slot.size);
  }
  m_path = fmt::format("{}.{}.part", stem, m_start);
}

std::optional<Record> PartialCopy::read_from(const Opened& opened, const Slot& slot) const {
  const std::uint64_t offset = slot.offset - m_start;
  if (offset > opened.size || slot.size > opened.size - offset) return std::nullopt;
  auto bytes = opened.file.read_unverified(offset, slot.size);
  if (!bytes) return std::nullopt;
  auto record = parse_record(std::move(*bytes), slot, m_path);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

std::optional<Record> PartialCopy::read(const NodeDirectory& node, const Slot& slot) const {
  std::shared_ptr<const Opened> opened;
  if (const MutexLock lock(g_process_mutex); m_opened) opened = m_opened;
  if (auto record = opened ? read_from(*opened, slot) : std::nullopt) return record;

  // The file may have grown or been replaced, or the program may have closed the descriptor.
  auto file = node.root().open_to_read(m_path);
  if (!file) return std::nullopt;
  const std::uint64_t size = file->size().value_or(0);
  opened = std::make_shared<const Opened>(Opened{std::move(*file), size});
  auto record = read_from(*opened, slot);
  // The earlier file closes after the lock is released.
  if (const MutexLock lock(g_process_mutex); m_keep_open) m_opened.swap(opened);
  return record;
}

std::uint64_t PartialCopy::next_offset(const NodeDirectory& node) const {
  return m_start + std::min(full_size(), node.root().status(m_path).value_or(FileStatus{}).size);
}

Result<File> PartialCopy::open_to_append(const NodeDirectory& node) const {
  return open_or_make(node, m_path);
}

Result<std::uint64_t> PartialCopy::count_single_fetch(const NodeDirectory& node) const {
  // The file has one byte for each fetch, so that counting needs no lock.
  const File counter = TRY(open_or_make(node, m_counter_path));
  TRY(counter.write("."));
  return counter.size();
}

} // namespace jitstash
