#include "sync/mirror.h"

#include "node/clearings.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr Duration k_first_backoff = std::chrono::seconds(30);
constexpr Duration k_longest_backoff = std::chrono::minutes(16);
constexpr std::size_t k_most_open_copies = 8;
// This job flag stops fetches once a listing cannot be saved. Else every miss would list the tiers
// again.
constexpr std::string_view k_cannot_mirror = "cannot mirror";

std::vector<KnownPack> usable_packs(const TierView& view) {
  std::vector<KnownPack> packs;
  packs.reserve(view.packs.size());
  for (const auto& pack : view.packs) packs.push_back(pack->known);
  return packs;
}

} // namespace

bool View::holds(const Digest& id) const {
  return std::ranges::any_of(tiers, [&](const auto& tier) {
    return std::ranges::any_of(tier->packs,
                               [&](const auto& pack) { return pack->index.find(id) != nullptr; });
  });
}

Mirror::Mirror(Node& node, std::string namespace_name)
    : m_node(&node), m_namespace(std::move(namespace_name)),
      m_step(node.context().job.id_of_step()) {}

std::string Mirror::directory(std::size_t tier) const {
  return node_path::mirror(to_file_name(m_namespace), tier);
}

std::optional<Lock> Mirror::lock(Deadline deadline) const {
  return m_node->locks().acquire(digest_of_parts({"mirror", m_namespace}), LockUse::transfer,
                                 deadline + k_lock_grace);
}

std::shared_ptr<const TierView>
Mirror::load_tier(std::size_t tier, const std::shared_ptr<const TierView>& previous) const {
  const std::string mirror = directory(tier);
  std::string encoded = m_node->directory().read(mirror + '/' + node_path::k_listing).value_or("");
  if (previous && previous->encoded == encoded) return previous;

  auto view = std::make_shared<TierView>();
  if (auto listing = CachedListing::decode(encoded)) {
    view->listing = std::move(*listing);
    for (const KnownPack& known : view->listing.packs) {
      const bool keep_open = view->packs.size() < k_most_open_copies;
      if (auto pack = LoadedPack::load(m_node->directory(), mirror, known, keep_open)) {
        view->packs.push_back(std::make_shared<const LoadedPack>(std::move(*pack)));
      }
    }
    view->intact = view->packs.size() == view->listing.packs.size();
  }
  view->encoded = std::move(encoded);
  return view;
}

View Mirror::load(const View& previous) const {
  View view = previous;
  view.tiers.resize(m_node->tiers().size());
  for (std::size_t tier = 0; tier < view.tiers.size(); ++tier) {
    view.tiers[tier] = load_tier(tier, view.tiers[tier]);
  }
  return view;
}

bool Mirror::is_current(const TierView& view) const {
  const CachedListing& listing = view.listing;
  return view.intact && listing.taken <= m_node->directory().now() &&
         (listing.taken >= m_node->context().run.start ||
          (!m_step.empty() && listing.step == m_step));
}

View Mirror::update(const View& previous, Reason reason, Deadline deadline) const {
  const auto is_due = [&](std::size_t /*tier*/, const TierView& view) {
    const CachedListing& listing = view.listing;
    const bool stale = m_node->directory().now() - listing.taken >= listing.backoff;
    return !is_current(view) || (reason == Reason::miss && (listing.partial || stale));
  };
  return refresh(previous, is_due, deadline);
}

View Mirror::complete(View view, Deadline deadline) const {
  const auto is_due = [](std::size_t /*tier*/, const TierView& one) { return one.listing.partial; };
  for (View before; view != before;) {
    before = view;
    view = refresh(before, is_due, deadline);
  }
  return view;
}

View Mirror::renew(const View& previous, std::size_t tier, Deadline deadline) const {
  const Time asked = m_node->directory().now();
  const auto is_due = [&](std::size_t other, const TierView& view) {
    return other == tier && (!is_current(view) || view.listing.taken <= asked);
  };
  return refresh(previous, is_due, deadline);
}

View Mirror::refresh(const View& previous, const IsDue& is_due, Deadline deadline) const {
  View view;
  const auto due_tiers = [&](const View& known) {
    view = load(known);
    std::vector<std::size_t> due;
    for (std::size_t tier = 0; tier < view.tiers.size(); ++tier) {
      if (is_due(tier, *view.tiers[tier]) && !m_node->warnings().is_down(*m_node->tiers()[tier]) &&
          !m_node->job_flags().is_set(k_cannot_mirror)) {
        due.push_back(tier);
      }
    }
    return due;
  };
  if (due_tiers(previous).empty()) return view;
  const auto held = lock(deadline);
  const auto due = due_tiers(View(view));
  // With no time left, a healthy tier would be taken for a hung one.
  if (!held || due.empty() || has_passed(deadline)) return view;

  const Time began = m_node->directory().now();
  std::vector<AbandonableTask<Fetched>> tasks;
  tasks.reserve(due.size());
  for (const std::size_t index : due) {
    const auto& tier = m_node->tiers()[index];
    tasks.emplace_back(tier->path(),
                       [tier, namespace_name = m_namespace, node = m_node->shared_directory(),
                        mirror = directory(index), known = usable_packs(*view.tiers[index]),
                        room = m_node->settings().local_max_size / 2] {
                         return fetch(*tier, namespace_name, *node, mirror, known, room);
                       });
  }
  for (std::size_t i = 0; i < due.size(); ++i) {
    accept(due[i], *view.tiers[due[i]], tasks[i].await(deadline), began);
  }
  return load(view);
}

void Mirror::accept(std::size_t tier, const TierView& old, Result<Fetched> fetched,
                    Time began) const {
  // A tier that fails keeps the packs that the node already has.
  if (!fetched) fetched = Fetched{usable_packs(old), false, {fetched.error()}};
  for (const Error& problem : fetched->problems) {
    m_node->warnings().note_read_failure(*m_node->tiers()[tier], problem);
  }

  log_fetch(tier, old, *fetched, began);
  // This comes before the listing is saved, since the node's other processes then go ahead.
  apply_clearings(*m_node, std::move(fetched->clearings));
  Duration backoff = k_first_backoff;
  if (is_current(old)) {
    const bool waited = began - old.listing.taken >= old.listing.backoff;
    backoff = std::min((waited ? 2 : 1) * old.listing.backoff, k_longest_backoff);
  }
  const CachedListing listing{began, backoff, m_step, fetched->partial, std::move(fetched->packs)};
  save(tier, listing);

  std::set<std::string> wanted{node_path::k_listing};
  for (const KnownPack& pack : listing.packs) wanted.insert(pack.ref.version());
  for (const auto& name : m_node->directory().list(directory(tier))) {
    if (wanted.contains(name.substr(0, name.find('.')))) continue;
    best_effort(m_node->directory().root().remove(directory(tier) + '/' + name));
  }
}

void Mirror::log_fetch(std::size_t tier, const TierView& old, const Fetched& fetched,
                       Time began) const {
  if (!m_node->log().is_on()) return;
  std::uint64_t copied = 0;
  for (const KnownPack& pack : fetched.packs) {
    const bool is_new = std::ranges::count(old.listing.packs, pack.ref, &KnownPack::ref) == 0;
    copied += is_new && pack.copied ? pack.ref.size : 0;
  }
  const std::string problem =
      fetched.problems.empty() ? "" : "; " + fetched.problems.front().message();
  m_node->log().write("fetch", m_namespace,
                      fmt::format("from {}: {}, {} copied, {}{}", m_node->tiers()[tier]->path(),
                                  counted(fetched.packs.size(), "pack", "packs"),
                                  human_size(copied), human_time(m_node->directory().now() - began),
                                  problem));
}

void Mirror::save(std::size_t tier, const CachedListing& listing) const {
  const auto saved =
      m_node->directory().replace(directory(tier) + '/' + node_path::k_listing, listing.encode());
  if (saved) return;
  m_node->job_flags().set(k_cannot_mirror);
  m_node->warnings().note_local_failure(saved.error());
}

void Mirror::add(std::size_t tier, const StoredPack& stored,
                 const std::function<Result<void>(PackWriter&)>& fill) const {
  const auto held = lock(deadline_in({}));
  KnownPack pack{stored.ref};
  const auto write_copy = [&](const File& file) -> Result<void> {
    PackWriter copy(file);
    TRY(fill(copy));
    if (TRY(copy.finish()).slots() == stored.index.slots()) return {};
    return fail(ErrorKind::missing, file.path(), "an entry has gone meanwhile");
  };
  pack.copied =
      held && fill &&
      pack.ref.size <= std::min(k_largest_copied, m_node->settings().local_max_size / 4) &&
      m_node->directory().write(directory(tier) + '/' + pack.copy_file(), write_copy);
  const auto written =
      m_node->directory().write(directory(tier) + '/' + pack.index_file(), stored.index.encode());
  // Without this record, the next publish lists the tier and finds the pack there.
  if (!held || !written) return;
  CachedListing listing = load_tier(tier, nullptr)->listing;
  std::erase_if(listing.packs, [&](const KnownPack& old) { return old.ref == pack.ref; });
  listing.packs.push_back(pack);
  save(tier, listing);
}

void Mirror::drop(std::size_t tier, const PackRef& pack, const Digest& id, ErrorKind why) const {
  const auto held = lock(deadline_in({}));
  if (!held) return;
  CachedListing listing = load_tier(tier, nullptr)->listing;
  const auto known = std::ranges::find(listing.packs, pack, &KnownPack::ref);
  if (known == listing.packs.end()) return;
  const auto loaded = LoadedPack::load(m_node->directory(), directory(tier), *known, false);
  if (!loaded) return;

  auto slots = loaded->index.slots();
  std::erase_if(slots, [&](const Slot& slot) { return slot.id == id; });
  best_effort(m_node->directory().write(directory(tier) + '/' + known->index_file(),
                                        Index(std::move(slots)).encode()));
  known->damaged = known->damaged || why == ErrorKind::damaged;
  save(tier, listing);
}

} // namespace jitstash
