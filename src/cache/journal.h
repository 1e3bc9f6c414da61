#pragma once

#include "cache/node_directory.h"
#include "pack/record.h"

#include <set>

namespace jitstash {

struct Event {
  enum class Kind : std::uint8_t { hit, compile, publish, problem };

  Kind kind = Kind::hit;
  std::string space;
  std::string label;
  Duration time{};    ///< What the compile took, now or when the entry was made.
  std::string detail; ///< Why a compile was not stored, or what the problem is.
};

/// What happened in one run on this node. Its processes append to one file as they go, so that
/// the report is right even if one of them is killed. It is thread-safe.
class Journal {
public:
  /// Joins the run's journal if its launcher has started one. Otherwise it records nothing.
  Journal(const NodeDirectory& directory, const Run& run);

  /// Starts a journal. The run's other processes join it if `name` is the run's id.
  void start(const std::string& name);
  /// Reads the journal and removes it.
  [[nodiscard]] std::vector<Event> finish() const;

  void add(const Event& event) const;
  /// Counts each entry once for each process: reading it again saves no further compile.
  void add_hit(const Record& record);
  void add_compile(const EntryInfo& info, std::string_view why_not_stored);

private:
  bool first_use(const Digest& id);

  const NodeDirectory* m_directory;
  std::string m_path;
  bool m_recording;
  std::set<Digest> m_used;
};

} // namespace jitstash
