#pragma once

#include "node/loose.h"
#include "sync/large_pack.h"
#include "sync/mirror.h"
#include "util/mutex.h"

namespace jitstash {

/// A Lookup is the outcome of asking for an entry that the caller could compile.
struct Lookup {
  std::optional<Value> value;
  /// On a miss, this keeps the node's other processes waiting until it is destroyed. It is absent
  /// where waiting would be useless or unsafe.
  std::optional<Lock> lock;
};

enum class Counting : std::uint8_t {
  at_once,  ///< A value that is found is a hit.
  deferred, ///< The caller checks the value first, and calls count_hit() if it serves.
};

enum class Reach : std::uint8_t {
  tiers, ///< The entry is to be published.
  owner, ///< The entry is published only to a tier that no other user can read.
  node,  ///< The entry never leaves the node.
};

/// Describes what a caller has compiled. The views need to last only for the call that takes it.
struct NewEntry {
  std::string_view key;
  std::string_view value;
  std::string_view label{};
  std::string_view notes{}; ///< They have the form of EntryInfo::notes.
  Duration compile_time{};
  bool is_compiled = true; ///< If not, it is a copy of a file, and its absence was no miss.
};

/// Gets and puts the entries of one namespace, through the node directory and all tiers. A failure
/// of storage is a miss, and never an error. It is thread-safe, and keeps working in a forked
/// child.
class NamespaceCache {
public:
  NamespaceCache(Node& node, std::string namespace_name);

  /// Returns the value and counts a hit, or returns nothing. It never waits for a compile.
  std::optional<Value> get(std::string_view key);

  /// Does what get() does, but leaves the decompression of a small value to the caller. If that
  /// fails, the caller must ask get(), which then looks further.
  std::optional<StoredValue> get_stored(std::string_view key);

  /// Returns whether get() would hit, and counts nothing.
  bool contains(std::string_view key);

  /// Looks at the tiers as a first lookup does, and so applies their clearings to the node.
  void catch_up();

  /// Looks only in the broadcast pack that all ranks have, so that they hit or miss alike.
  std::optional<Value> get_agreed(std::string_view key);

  /// Does what get() does, but first waits for a process or thread that is compiling the key. On a
  /// miss, the result holds the key's lock.
  Lookup get_or_lock(std::string_view key, const std::function<bool()>& interrupted = {},
                     Counting counting = Counting::at_once);

  /// Records a hit of a value that was looked up with Counting::deferred.
  void count_hit(std::string_view key);

  /// Calls `visit` with the key and value of each entry. It skips entries that, with what is
  /// fetched for them, do not fit `room`, or cannot be fetched within half a timeout. Visits are
  /// not hits.
  void for_each(std::uint64_t room,
                const std::function<void(std::string_view, std::string_view)>& visit);

  /// Stores the entry on the node. A key that has a value keeps it. Its extra owners are those
  /// `given`, or else those of all that this process has loaded. Returns whether the cache has the
  /// key now.
  bool put(const NewEntry& entry, Reach reach, const std::optional<Owners>& given = {});

  /// Records a compile whose result cannot be stored. Until the job ends, nobody waits for that
  /// key, so that ranks do not compile it one after another. `key` is empty if there is none, and
  /// `reason` is empty if the compile failed.
  void decline(std::string_view key, std::string_view reason, std::string_view label,
               Duration compile_time);

  /// Records a compile that the program has not asked to cache, and that `--cache all` would.
  void note_unmarked(std::string_view label, Duration compile_time);

private:
  struct Hit {
    Digest id;
    Duration compile_time{};
    std::string label;       ///< Unless the log is on, it is cut to its package.
    std::string_view source; ///< This is a tier's path, or a name such as k_from_node.
  };

  struct Found {
    StoredValue value;
    std::string key; ///< It is set only if the search had no key.
    Owners owners;
    Hit hit;
  };

  struct Candidate {
    std::size_t tier;
    const LoadedPack* pack;
    const Slot* slot;
  };
  struct Search {
    std::optional<std::string_view> key; ///< If it is unset, any entry with the id matches.
    Digest id;
    Deadline deadline;
    std::optional<std::size_t> outdated_tier; ///< A pack of this tier has vanished.
    bool may_fetch = true;
    bool may_copy_more = true;        ///< A fetch may bring further records of its pack.
    std::size_t compressed_below = 0; ///< Record::take_value() gets this.
  };

  std::optional<Found> find(std::string_view key);
  std::optional<Found> find(Search search);
  std::optional<Found> accept(std::optional<Record> record, const Search& search,
                              const Candidate* source = nullptr) const;
  std::optional<Found> find_in(const BroadcastPack& broadcast, const Search& search) const;
  std::optional<Value> use(std::optional<Found> found, Counting counting = Counting::at_once);
  void count(const Hit& hit);
  void log(std::string_view what, const Digest& id, std::string_view rest) const;
  std::optional<Value> log_if_missing(std::optional<Value> value, std::string_view key) const;
  std::optional<Found> find_in(const View& view, Search& search);
  std::optional<Record> read(const Candidate& candidate, Search& search);
  std::optional<Record> read_from_tier(const LargePack& large, const Candidate& candidate,
                                       Search& search);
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
  LooseEntries m_fetched;
  /// These were looked up with Counting::deferred.
  std::map<Digest, Hit> m_uncounted GUARDED_BY(g_process_mutex);
  /// It is null until the first lookup.
  std::shared_ptr<const View> m_view GUARDED_BY(g_process_mutex);
};

} // namespace jitstash
