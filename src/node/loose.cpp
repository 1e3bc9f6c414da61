#include "node/loose.h"

namespace jitstash {

std::optional<Record> LooseEntries::read(const Digest& id) const {
  auto record = read_or_fail(id);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

Result<Record> LooseEntries::read_or_fail(const Digest& id) const {
  Record record = TRY(Record::parse(TRY(m_node->read(path_of(id))), path_of(id)));
  if (record.id() != id) return fail(ErrorKind::damaged, path_of(id), "it holds another entry");
  return record;
}

std::uint64_t LooseEntries::size_of(const Digest& id) const {
  return m_node->root().status(path_of(id)).value_or(FileStatus{}).size;
}

Result<void> LooseEntries::write(const Record& record) const {
  return m_node->write(path_of(record.id()), record.bytes());
}

void LooseEntries::remove(const Digest& id) const {
  best_effort(m_node->root().remove(path_of(id)));
}

Time LooseEntries::last_use(const Digest& id) const {
  const FileStatus status = m_node->root().status(path_of(id)).value_or(FileStatus{});
  return std::max(status.modified, status.accessed);
}

std::vector<Digest> LooseEntries::ids() const {
  std::vector<Digest> ids;
  for (const auto& name : m_node->list(m_directory)) {
    if (const auto id = Digest::from_hex(name)) ids.push_back(*id);
  }
  return ids;
}

} // namespace jitstash
