#pragma once

#include "node/loose.h"
#include "sync/mirror.h"
#include "util/mutex.h"

namespace jitstash {

/// The outcome of asking for an entry that the caller could compile.
struct Lookup {
  std::optional<Value> value;
  /// On a miss, keeps the node's other processes waiting until it is destroyed. It is absent
  /// where waiting would be useless or unsafe.
  std::optional<Lock> lock;
  Duration compile_time{}; ///< What the value took to compile.
};

enum class Counting : std::uint8_t {
  at_once,  ///< A value that is found is a hit.
  deferred, ///< The caller checks the value first, and calls count_hit() if it serves.
};

enum class Reach : std::uint8_t {
  tiers, ///< The entry is to be published.
  owner, ///< The entry is published only to a tier that no other user can read.
  node,  ///< It stays here.
};

/// What a caller has compiled. The views need to last only for the call that takes it.
struct NewEntry {
  std::string_view key;
  std::string_view value;
  std::string_view label{};
  std::string_view notes{}; ///< They have the form of EntryInfo::notes.
  Duration compile_time{};
};

/// One namespace, through the node directory and all tiers. No failure of storage leaves it:
/// each is a miss. It is thread-safe, and works on in a forked child.
class NamespaceCache {
public:
  NamespaceCache(Node& node, std::string namespace_name);

  std::optional<Value> get(std::string_view key);

  /// Like get(), but from the agreed delivery alone, so that all ranks hit or miss alike.
  std::optional<Value> get_agreed(std::string_view key);

  /// Like get(), but first waits for another process or thread that is compiling the key.
  Lookup get_or_lock(std::string_view key, const std::function<bool()>& interrupted = {},
                     Counting counting = Counting::at_once);

  /// Records a hit of a value that was looked up with Counting::deferred.
  void count_hit(std::string_view key, Duration compile_time);

  /// Calls `visit` with the key and value of each entry, as far as they and what is fetched for
  /// them fit `room`, and can be fetched within half a timeout. These are not hits.
  void for_each(std::uint64_t room,
                const std::function<void(std::string_view, std::string_view)>& visit);

  /// Stores the entry on the node. A key that has a value keeps it.
  /// Its further owners are those `given`, or else those of all that this process has loaded.
  /// Returns whether the cache has the key now.
  bool put(const NewEntry& entry, Reach reach, const std::optional<Owners>& given = {});

  /// Notes a compile whose result cannot be stored. Until the job ends, nobody waits for that
  /// key, so that ranks do not compile it one after another. `key` is empty if there is none,
  /// and `reason` if the compile failed.
  void decline(std::string_view key, std::string_view reason, std::string_view label,
               Duration compile_time);

private:
  struct Found {
    Value value;
    std::string key; ///< Only if the search had none.
    Duration compile_time;
    Digest id;
    Owners owners;
  };
  struct Candidate {
    std::size_t tier;
    const LoadedPack* pack;
    const Slot* slot;
  };
  struct Search {
    std::optional<std::string_view> key; ///< Without it, any that has the id.
    Digest id;
    Deadline deadline;
    std::optional<std::size_t> outdated_tier; ///< A pack of it has vanished.
    bool may_fetch = true;
  };

  std::optional<Found> find(std::string_view key);
  std::optional<Found> find(Search search);
  std::optional<Found> accept(std::optional<Record> record, const Search& search,
                              const Candidate* source = nullptr) const;
  Lookup use(std::optional<Found> found, Counting counting = Counting::at_once);
  std::optional<Found> find_in(const View& view, Search& search);
  std::optional<Record> read(const Candidate& candidate, Search& search);
  std::optional<Record> read_from_tier(const Candidate& candidate, Search& search);
  std::shared_ptr<const View> current_view(Deadline deadline);
  std::shared_ptr<const View> remember(View view);
  Result<void> store(const EntryInfo& info, std::string_view value, Reach reach,
                     const std::optional<Owners>& given);
  void flag_pending();

  Node* m_node;
  std::string m_namespace;
  Mirror m_mirror;
  LooseEntries m_compiled;
  LooseEntries m_restricted;
  LooseEntries m_kept;
  std::shared_ptr<const View> m_view GUARDED_BY(g_process_mutex); ///< Null until the first lookup.
};

} // namespace jitstash
