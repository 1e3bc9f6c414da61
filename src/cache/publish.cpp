#include "cache/publish.h"

#include "base/text.h"
#include "base/threads.h"
#include "cache/ledger.h"
#include "cache/loose.h"
#include "cache/mirror.h"

#include <algorithm>

namespace jitstash {
namespace {

/// The publishing of one namespace.
class Publication {
public:
  Publication(Node& node, const std::string& escaped, Deadline deadline)
      : m_node(&node), m_space(from_file_name(escaped)), m_flag(node_path::pending(escaped)),
        m_deadline(deadline), m_mirror(node, m_space),
        m_compiled(node.shared_directory(), node_path::compiled(escaped)),
        m_restricted(node.shared_directory(), node_path::restricted(escaped)), m_all(loose_ids()) {}

  void write(Retry retry) {
    learn(m_mirror.load());
    if (!m_ids.empty() && !write_somewhere() && retry == Retry::later) return;
    // The flag goes last, so that a publisher that is killed leaves the work to the next one.
    best_effort(m_node->directory().root().remove(m_flag));
    if (!std::ranges::includes(m_all, loose_ids())) {
      best_effort(m_node->directory().write(m_flag, ""));
    }
  }

  /// Tidies the directory that write() has added a pack to, if any.
  void compact() const {
    if (!m_written || has_passed(m_deadline)) return;
    std::vector<PackRef> damaged;
    for (const KnownPack& pack : m_view.tiers[m_written->tier]->snapshot.packs) {
      if (pack.damaged) damaged.push_back(pack.ref);
    }
    const Tier& tier = *m_node->tiers()[m_written->tier];
    const Duration patience = claim_patience(m_node->settings());
    const auto merged = Errand<void>(tier.path(), [written = *m_written, damaged, patience] {
                          return written.writer->compact(damaged, written.server_time, patience);
                        }).await(m_deadline);
    // Any other failure loses nothing, and the next publisher tries again.
    if (failed_as(merged, ErrorKind::timeout)) m_node->note_write_failure(tier, merged.error());
  }

  [[nodiscard]] std::optional<Published> published() const {
    return m_written ? std::optional(Published{m_written->tier, m_written->server_time})
                     : std::nullopt;
  }

private:
  using Writer = std::shared_ptr<const TierWriter>;
  struct Written {
    std::size_t tier;
    Writer writer;
    Time server_time;
  };

  /// The result is sorted.
  [[nodiscard]] std::vector<Digest> loose_ids() const {
    std::vector<Digest> ids;
    std::ranges::set_union(m_compiled.ids(), m_restricted.ids(), std::back_inserter(ids));
    return ids;
  }

  void learn(View view) {
    m_view = std::move(view);
    m_ids = m_all;
    const auto delivery = m_node->delivery();
    std::erase_if(m_ids, [&](const Digest& id) {
      return m_view.holds(id) || (delivery && delivery->holds(id));
    });
  }

  bool write_somewhere() {
    const auto chosen = m_node->tiers_to_write();
    std::optional<std::pair<const Tier*, Error>> refusal;
    for (const std::size_t index : chosen) {
      const Tier& tier = *m_node->tiers()[index];
      if (has_passed(m_deadline)) break;
      // Mode bits and access() cannot tell whether a tier is writable; only trying can.
      auto written = write_to(index, index != chosen.back());
      // A purge, or gc, can take the directory or the unfinished pack.
      if (failed_as(written, ErrorKind::missing)) written = write_to(index, index != chosen.back());
      if (written) return true;
      if (written.error().kind == ErrorKind::read_only) {
        refusal.emplace(&tier, written.error()); // As it should be, if a later tier takes it.
      } else {
        m_node->note_write_failure(tier, written.error());
      }
    }
    if (refusal) m_node->note_write_failure(*refusal->first, refusal->second);
    return false;
  }

  [[nodiscard]] Result<Writer> open(const std::shared_ptr<const Tier>& tier,
                                    Deadline deadline) const {
    const auto work = [tier, policy = WritePolicy::of(m_node->settings()),
                       name = to_file_name(m_space)]() -> Result<Writer> {
      TierWriter opened = TRY(TierWriter::open(*tier, name, policy));
      return std::make_shared<const TierWriter>(std::move(opened));
    };
    return Errand<Writer>(tier->path(), work).await(deadline);
  }

  Result<void> write_to(std::size_t index, bool others_follow) {
    const auto& tier = m_node->tiers()[index];
    // A read-only tier that hangs must leave time for the writable one behind it.
    const Duration left = m_deadline - deadline_in({});
    const Writer writer = TRY(open(tier, deadline_in(others_follow ? left / 2 : left)));

    // Only now: NFS remembers that the directories were missing, until we try to make them.
    learn(m_mirror.renew(m_view, index, m_deadline));
    if (!m_ids.empty()) learn(m_mirror.complete(m_view, m_deadline));
    if (m_node->is_down(*tier)) return {};
    if (!writer->is_private()) {
      std::erase_if(m_ids, [restricted = m_restricted.ids()](const Digest& id) {
        return std::ranges::binary_search(restricted, id);
      });
    }
    TRY(skip_evicted(tier));
    if (m_ids.empty()) return {};

    const auto store = [writer, name = claim_name(*m_view.tiers[index]), fill = filler()] {
      return writer->store(name, fill);
    };
    const auto stored =
        TRY(Errand<std::optional<StoredPack>>(tier->path(), store).await(m_deadline));
    if (!stored) return {};
    m_mirror.add(index, *stored, filler());
    for (std::size_t i = 0; i < stored->index.slots().size(); ++i) {
      m_node->journal().add({Event::Kind::publish, m_space, {}, {}, {}});
    }
    m_written = {index, writer, stored->ref.modified};
    return {};
  }

  /// A warm node fills a purged tier again, but must not undo an eviction.
  Result<void> skip_evicted(const std::shared_ptr<const Tier>& tier) {
    const auto used_before = [this](Time time) {
      return [this, time](const Digest& id) {
        return std::max(m_compiled.last_use(id), m_restricted.last_use(id)) < time;
      };
    };
    if (std::ranges::none_of(m_ids, used_before(m_node->context().run.start - k_file_clock_lag))) {
      return {};
    }
    const Time horizon =
        TRY(Errand<Time>(tier->path(), [tier] { return read_horizon(*tier); }).await(m_deadline));
    std::erase_if(m_ids,
                  used_before(std::min(horizon, m_node->context().run.start - k_file_clock_lag)));
    return {};
  }

  /// The same on all nodes of a job step that have the same entries, and in no other job.
  [[nodiscard]] std::string claim_name(const TierView& view) const {
    const Context& context = m_node->context();
    const bool among_nodes = !context.job.id.empty() && context.job.nodes != 1;
    std::string keys;
    for (const Digest& id : m_ids) append_digest(keys, id);
    const std::string name =
        digest_of_parts({among_nodes ? context.job.id : context.run.id, context.job.step, keys})
            .hex();
    // A pack of that name which lacks the entries is damaged, and must not stop us.
    const bool taken = std::ranges::any_of(view.snapshot.packs, [&](const KnownPack& pack) {
      return pack.ref.name().starts_with(name);
    });
    return taken ? random_name() : name;
  }

  /// Adds the entries that are to be published. It may outlive this object.
  [[nodiscard]] std::function<Result<void>(PackWriter&)> filler() const {
    return [compiled = m_compiled, restricted = m_restricted,
            ids = m_ids](PackWriter& pack) -> Result<void> {
      for (const Digest& id : ids) {
        if (const auto record = compiled.read(id)) {
          TRY(pack.add(*record));
        } else if (const auto with_data = restricted.read(id)) {
          TRY(pack.add(*with_data));
        } else {
          compiled.remove(id); // Or it would be pending for ever.
          restricted.remove(id);
        }
      }
      return {};
    };
  }

  Node* m_node;
  std::string m_space;
  std::string m_flag;
  Deadline m_deadline;
  Mirror m_mirror;
  LooseEntries m_compiled;
  LooseEntries m_restricted;
  std::vector<Digest> m_all; ///< All that was compiled here.
  std::vector<Digest> m_ids; ///< Of those, what is in no tier that we know of.
  View m_view;
  std::optional<Written> m_written;
};

bool may_publish(const Node& node) {
  return node.settings().share == ShareMode::readwrite && !node.tiers().empty();
}

} // namespace

bool has_pending(const Node& node) {
  return may_publish(node) && !node.directory().list(node_path::k_pending).empty();
}

std::optional<Published> publish(Node& node, Merging merging, Retry retry) {
  if (!has_pending(node)) return std::nullopt;
  const Duration timeout = node.settings().timeout;
  const auto turn =
      node.locks().acquire(digest("publish"), LockUse::transfer, deadline_in(timeout + k_grace));
  if (!turn) return std::nullopt;
  const Deadline deadline = deadline_in(timeout);
  std::vector<Publication> publications;
  for (const auto& escaped : node.directory().list(node_path::k_pending)) {
    if (!has_passed(deadline)) publications.emplace_back(node, escaped, deadline).write(retry);
  }
  std::optional<Published> last;
  for (const Publication& publication : publications) {
    if (merging == Merging::allowed) publication.compact();
    if (publication.published()) last = publication.published();
  }
  return last;
}

bool QuietTimer::is_due(const Node& node) {
  if (!node.context().job.on_first_node || !may_publish(node)) return false;
  std::optional<Time> last_compile;
  for (const auto& escaped : node.directory().list(node_path::k_pending)) {
    if (const auto flag = node.directory().root().status(node_path::pending(escaped))) {
      last_compile = std::max(last_compile.value_or(Time{}), flag->modified);
    }
  }
  if (!last_compile) return false;
  // A flag that an earlier job left has not been quiet for longer than this run has lasted.
  if (node.directory().now() - std::max(*last_compile, node.context().run.start) < m_quiet) {
    return false;
  }
  m_quiet *= 2;
  return true;
}

} // namespace jitstash
