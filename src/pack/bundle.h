#pragma once

#include "pack/pack.h"
#include "pack/pack_writer.h"

#include <map>

namespace jitstash {

// A bundle is one pack with several namespaces: an exported tier, or a broadcast pack. Further
// entries, its tables, list each namespace's ids, so that a reader need not look at the others'
// records.

/// Returns the namespace of the tables. No Cache has this name, since it is too long.
inline const std::string& tables_namespace() {
  static const auto* const name = new std::string(k_longest_name + 1, '-');
  return *name;
}

class BundleWriter {
public:
  explicit BundleWriter(const Sink& sink) : m_pack(sink) {}

  [[nodiscard]] Result<void> add(const Record& record);
  [[nodiscard]] Result<void> add_table(std::string_view key, std::string_view value);
  /// Writes the tables and the index, and does not sync. `complete` says that the bundle lacks
  /// nothing of what it was made from.
  [[nodiscard]] Result<void> finish(bool complete);

private:
  PackWriter m_pack;
  std::map<std::string, std::string, std::less<>> m_ids;
};

/// Returns the slots of one namespace. If its table is damaged it returns all slots, which is safe
/// since a key still has to match.
Index index_of_namespace(const Pack& bundle, std::string_view namespace_name);

/// A broadcast pack has the sender's encoded Clearings in this table.
constexpr std::string_view k_clearings_table = "cleared";

/// Returns nothing if the table is missing or damaged.
std::optional<std::string> read_table(const Pack& bundle, std::string_view key);

/// Returns the ids that are no entries. The tables are the last records of the file.
std::set<Digest> ids_of_tables(const Pack& bundle);

bool is_complete(const Pack& bundle);

} // namespace jitstash
