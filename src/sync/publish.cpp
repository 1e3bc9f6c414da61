#include "sync/publish.h"

#include "sync/mirror.h"
#include "sync/publishable_entries.h"
#include "tier/compaction.h"
#include "usage/usage_records.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Publishes the entries of one namespace.
class Publication {
public:
  Publication(Node& node, const std::string& escaped, Deadline deadline)
      : m_node(&node), m_namespace(from_file_name(escaped)), m_flag(node_path::pending(escaped)),
        m_deadline(deadline), m_mirror(node, m_namespace),
        m_entries(node.shared_directory(), escaped), m_all(m_entries.ids()) {}

  void write(Retry retry) {
    learn(m_mirror.load());
    if (!m_ids.empty() && !write_somewhere() && retry == Retry::later) return;
    // The pending file is removed last, so that a publisher that is killed leaves the work to the
    // next one.
    best_effort(m_node->directory().root().remove(m_flag));
    if (!std::ranges::includes(m_all, m_entries.ids())) {
      best_effort(m_node->directory().write(m_flag, ""));
    }
  }

  /// Tidies the directory that write() has added a pack to, if any.
  void compact() const {
    if (!m_written || !has_time(*m_node, m_deadline)) return;
    std::vector<PackRef> damaged;
    for (const KnownPack& pack : m_view.tiers[m_written->tier]->listing.packs) {
      if (pack.damaged) damaged.push_back(pack.ref);
    }
    const Tier& tier = *m_node->tiers()[m_written->tier];
    const Duration lifetime = claim_lifetime(m_node->settings());
    const auto merged =
        AbandonableTask<void>(tier.path(), [written = *m_written, damaged, lifetime,
                                            soft = fraction_of(m_deadline, 1, 2)] {
          return jitstash::compact(*written.writer, damaged, written.server_time, lifetime, soft);
        }).await(m_deadline);
    // Any other failure loses nothing, and the next publisher tries again.
    if (failed_as(merged, ErrorKind::timeout))
      m_node->warnings().note_write_failure(tier, merged.error());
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

  void learn(View view) {
    m_view = std::move(view);
    // A fetch may have brought a clearing, which has removed some.
    m_ids.clear();
    std::ranges::set_intersection(m_all, m_entries.ids(), std::back_inserter(m_ids));
    const auto broadcast = m_node->broadcast().get();
    std::erase_if(m_ids, [&](const Digest& id) {
      return m_view.holds(id) || (broadcast && broadcast->holds(id));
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
      if (failed_as(written, &Error::is_race)) written = write_to(index, index != chosen.back());
      if (written && !m_ids.empty()) m_node->warnings().note_backlog(tier, m_ids.size());
      if (written) return m_ids.empty();
      if (written.error().is_refusal()) {
        // This is no problem if a later tier takes the entries.
        refusal.emplace(&tier, written.error());
      } else {
        m_node->warnings().note_write_failure(tier, written.error());
      }
    }
    if (refusal) m_node->warnings().note_write_failure(*refusal->first, refusal->second);
    return false;
  }

  [[nodiscard]] Result<Writer> open(const std::shared_ptr<const Tier>& tier,
                                    Deadline deadline) const {
    const auto work = [tier, policy = WritePolicy::of(m_node->settings()), name = m_namespace] {
      return tier->open_writer(name, policy);
    };
    return AbandonableTask<Writer>(tier->path(), work).await(deadline);
  }

  /// On success, m_ids holds what there was no time for.
  Result<void> write_to(std::size_t index, bool others_follow) {
    const auto& tier = m_node->tiers()[index];
    // A read-only tier that hangs must leave time for the writable one behind it.
    const Writer writer =
        TRY(open(tier, others_follow ? fraction_of(m_deadline, 1, 2) : m_deadline));
    // The tier is listed only now, since NFS remembers that directories were missing until we try
    // to make them.
    learn(m_mirror.renew(m_view, index, m_deadline));
    if (!m_ids.empty()) learn(m_mirror.complete(m_view, m_deadline));
    if (m_node->warnings().is_down(*tier))
      return fail(ErrorKind::timeout, tier->path(), "no answer in time");
    if (!writer->is_private()) {
      std::erase_if(m_ids, [restricted = m_entries.restricted_ids()](const Digest& id) {
        return std::ranges::binary_search(restricted, id);
      });
    }
    TRY(skip_evicted(tier));
    for (auto ordered = m_entries.smallest_first(m_ids); !m_ids.empty();) {
      ordered = TRY(write_part(index, writer, std::move(ordered)));
      if (!has_time(*m_node, m_deadline)) break;
    }
    return {};
  }

  /// Writes one pack, of as many entries as surely fit the time that is left. `ordered` has the
  /// ids of m_ids in the order of writing, and the result has those that are left.
  Result<std::vector<Digest>> write_part(std::size_t index, const Writer& writer,
                                         std::vector<Digest> ordered) {
    struct Part {
      std::optional<StoredPack> stored;
      std::vector<Digest> left_over;
    };
    const auto store = [writer, name = claim_name(*m_view.tiers[index]), entries = m_entries,
                        ids = std::move(ordered), stop = fraction_of(m_deadline, 1, 3),
                        last_write = fraction_of(m_deadline, 3, 4)]() -> Result<Part> {
      Part part;
      part.stored = TRY(writer->store(name, [&](PackWriter& pack) -> Result<void> {
        pack.give_up_at(last_write); // It then has the time to remove its unfinished file.
        part.left_over = TRY(entries.add_to(pack, ids, stop));
        return {};
      }));
      return part;
    };
    auto [stored, left_over] =
        TRY(AbandonableTask<Part>(m_node->tiers()[index]->path(), store).await(m_deadline));
    // If another node has the claim, it writes the further parts too.
    m_ids = left_over;
    std::ranges::sort(m_ids);
    if (!stored) return std::move(left_over);

    std::vector<Digest> written;
    for (const Slot& slot : stored->index.in_file_order()) {
      written.push_back(slot.id);
      m_node->journal().add({Event::Kind::publish, m_namespace, {}, {}, {}});
    }
    m_node->log().write("publish", m_namespace,
                        fmt::format("to {}: {}, {}", m_node->tiers()[index]->path(),
                                    counted(written.size(), "entry", "entries"),
                                    human_size(stored->ref.size)));
    m_mirror.add(index, *stored, [&](PackWriter& copy) {
      return m_entries.add_to(copy, written, Deadline::max()).map([](const auto&) {});
    });
    m_written = {index, writer, stored->ref.modified};
    return std::move(left_over);
  }

  /// Drops the ids that were evicted. A warm node fills a purged tier again, but must not undo an
  /// eviction.
  Result<void> skip_evicted(const std::shared_ptr<const Tier>& tier) {
    const auto used_before = [this](Time time) {
      return [this, time](const Digest& id) { return m_entries.last_use(id) < time; };
    };
    if (std::ranges::none_of(m_ids, used_before(m_node->context().run.start - k_file_clock_lag))) {
      return {};
    }
    const Time evicted_before = TRY(AbandonableTask<Time>(tier->path(), [tier] {
                                      return read_evicted_before(*tier);
                                    }).await(m_deadline));
    if (evicted_before == Time{}) return {};
    std::erase_if(m_ids, used_before(std::min(evicted_before,
                                              m_node->context().run.start - k_file_clock_lag)));
    return {};
  }

  /// Returns a pack name that is the same on all nodes of a job step that have the same entries,
  /// and in no other job.
  [[nodiscard]] std::string claim_name(const TierView& view) const {
    const Context& context = m_node->context();
    const bool among_nodes = !context.job.id.empty() && context.job.nodes != 1;
    std::string keys;
    for (const Digest& id : m_ids) append_digest(keys, id);
    const std::string name =
        digest_of_parts({among_nodes ? context.job.id : context.run.id, context.job.step, keys})
            .hex();
    // A pack of that name which lacks the entries is damaged, and must not stop us.
    const bool taken = std::ranges::any_of(view.listing.packs, [&](const KnownPack& pack) {
      return pack.ref.name().starts_with(name);
    });
    return taken ? random_name() : name;
  }

  Node* m_node;
  std::string m_namespace;
  std::string m_flag;
  Deadline m_deadline;
  Mirror m_mirror;
  PublishableEntries m_entries;
  std::vector<Digest> m_all; ///< These are all entries that were compiled here.
  std::vector<Digest> m_ids; ///< These are the ones that no tier is known to hold.
  View m_view;
  std::optional<Written> m_written;
};

bool may_publish(const Node& node) {
  return node.settings().share == ShareMode::readwrite && !node.tiers().empty();
}

} // namespace

bool has_time(const Node& node, Deadline deadline) {
  return time_left(deadline) > node.settings().timeout / 4;
}

bool has_pending(const Node& node) {
  return may_publish(node) && !node.directory().list(node_path::k_pending).empty();
}

std::optional<Published> publish(Node& node, Merging merging, Retry retry) {
  if (!has_pending(node)) return std::nullopt;
  const Duration timeout = node.settings().timeout;
  const auto held = node.locks().acquire(digest("publish"), LockUse::transfer,
                                         deadline_in(timeout + k_lock_grace));
  if (!held) return std::nullopt;
  const Deadline deadline = deadline_in(timeout);
  std::vector<Publication> publications;
  for (const auto& escaped : node.directory().list(node_path::k_pending)) {
    if (has_time(node, deadline)) publications.emplace_back(node, escaped, deadline).write(retry);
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
  // A pending file that an earlier job left counts only from this run's start.
  if (node.directory().now() - std::max(*last_compile, node.context().run.start) < m_quiet) {
    return false;
  }
  m_quiet *= 2;
  return true;
}

} // namespace jitstash
