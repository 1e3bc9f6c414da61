#include "pack/bundle.h"

namespace jitstash {
namespace {

constexpr std::string_view k_complete_key = "complete";

std::string table_key(std::string_view namespace_name) {
  return "ids " + std::string(namespace_name);
}

} // namespace

Result<void> BundleWriter::add(const Record& record) {
  append_digest(m_ids[std::string(record.info().namespace_name)], record.id());
  return m_pack.add(record);
}

Result<void> BundleWriter::add_table(std::string_view key, std::string_view value) {
  return m_pack.add(Record::encode({tables_namespace(), key, {}, {}, {}}, value));
}

Result<void> BundleWriter::finish(bool complete) {
  for (const auto& [namespace_name, ids] : m_ids) TRY(add_table(table_key(namespace_name), ids));
  if (complete) TRY(add_table(k_complete_key, {}));
  TRY(m_pack.finish());
  return {};
}

Index index_of_namespace(const Pack& bundle, std::string_view namespace_name) {
  const Slot* table = bundle.index().find(entry_id(tables_namespace(), table_key(namespace_name)));
  if (table == nullptr) return bundle.recovered() ? bundle.index() : Index();
  const auto ids = read_record(bundle.source(), *table).and_then(&Record::value);
  if (!ids) return bundle.index();
  std::vector<Slot> slots;
  for (ByteReader in(*ids); !in.rest().empty();) {
    if (const Slot* slot = bundle.index().find(in.digest())) slots.push_back(*slot);
  }
  return Index(std::move(slots));
}

std::optional<std::string> read_table(const Pack& bundle, std::string_view key) {
  const Slot* slot = bundle.index().find(entry_id(tables_namespace(), key));
  if (slot == nullptr) return std::nullopt;
  auto value = read_record(bundle.source(), *slot).and_then(&Record::value);
  return value ? std::optional(std::move(*value)) : std::nullopt;
}

std::set<Digest> ids_of_tables(const Pack& bundle) {
  std::set<Digest> ids;
  for (auto slots = bundle.index().in_file_order(); !slots.empty(); slots.pop_back()) {
    const auto record = read_record(bundle.source(), slots.back());
    if (!record || record->info().namespace_name != tables_namespace()) break;
    ids.insert(slots.back().id);
  }
  return ids;
}

bool is_complete(const Pack& bundle) {
  return bundle.index().find(entry_id(tables_namespace(), k_complete_key)) != nullptr;
}

} // namespace jitstash
