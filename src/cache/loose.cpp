#include "cache/loose.h"

namespace jitstash {

std::optional<Record> LooseEntries::read(const Digest& id) const {
  auto bytes = m_node->read(path_of(id));
  if (!bytes) return std::nullopt;
  auto record = Record::parse(std::move(*bytes), path_of(id));
  if (!record || record->id() != id) return std::nullopt;
  return std::move(*record);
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
