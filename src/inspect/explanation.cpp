#include "inspect/explanation.h"

#include "inspect/difference.h"
#include "inspect/inventory.h"
#include "node/loose.h"
#include "os/accounts.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

/// Returns the owners of the packs that hold these compiles but that `tier` does not trust. It
/// reads only their indexes.
Result<std::map<Digest, uid_t>> untrusted_holders(const Tier& tier,
                                                  const std::vector<Event>& compiles) {
  std::map<Digest, uid_t> holders;
  std::map<std::string, std::vector<Digest>> by_namespace;
  for (const Event& compile : compiles) by_namespace[compile.namespace_name].push_back(compile.id);
  const auto whole = tier.trusting_all();
  for (const auto& [namespace_name, ids] : by_namespace) {
    const auto trusted = TRY(tier.list(namespace_name)).packs;
    for (const PackRef& ref : TRY(whole->list(namespace_name)).packs) {
      if (std::ranges::count(trusted, ref.path, &PackRef::path) > 0) continue;
      const auto source = whole->open(ref);
      const Index index = source ? Index::read(**source).value_or(Index()) : Index();
      for (const Digest& id : ids) {
        if (index.find(id) != nullptr) holders.emplace(id, ref.owner);
      }
    }
  }
  return holders;
}

std::size_t differing_notes(std::string_view notes, std::string_view other_notes) {
  std::vector<std::pair<std::string, std::string>> differing;
  std::ranges::set_symmetric_difference(topics_in(notes), topics_in(other_notes),
                                        std::back_inserter(differing));
  return differing.size();
}

/// Collects the entries that existed before the job began, and explains its compiles by them.
class EarlierEntries {
public:
  explicit EarlierEntries(const JobUsage& job) : m_job(&job) {
    for (const Event& compile : job.compiles)
      m_frameworks.insert(framework_of(compile.namespace_name));
  }

  void add_tier(const std::shared_ptr<const Tier>& tier, Duration timeout,
                std::vector<Error>& problems) {
    const auto is_relevant = [this](const std::string& namespace_name) {
      return m_frameworks.contains(framework_of(namespace_name));
    };
    Inventory inventory = take_inventory(tier, timeout, false, is_relevant);
    if (!inventory.complete) return problems.push_back(inventory.problems.back());
    for (auto& entry : inventory.entries) add(std::move(entry));
    m_has_skipped = m_has_skipped ||
                    std::ranges::count(inventory.problems, ErrorKind::untrusted, &Error::kind) > 0;
    for (const auto& [id, owner] : inventory.untrusted_entries) {
      m_untrusted.emplace(id, fmt::format("it is cached, but was compiled beside code of {}, which "
                                          "JITSTASH_TRUST does not admit",
                                          describe_owner(owner)));
    }
    const auto holders =
        AbandonableTask<std::map<Digest, uid_t>>(tier->path(), [tier, compiles = m_job->compiles] {
          return untrusted_holders(*tier, compiles);
        }).await(deadline_in(timeout));
    if (!holders) return problems.push_back(holders.error());
    for (const auto& [id, owner] : *holders) {
      const std::string rule =
          owner == k_nobody ? "path:" + tier->path() : "user:" + user_name(owner);
      m_untrusted[id] =
          fmt::format("{} has it; JITSTASH_TRUST={} admits it", describe_owner(owner), rule);
    }
  }

  void add_node(const std::shared_ptr<const NodeDirectory>& node) {
    for (const auto& escaped : node->list(node_path::k_namespaces)) {
      if (!m_frameworks.contains(framework_of(from_file_name(escaped)))) continue;
      for (const auto& directory : {node_path::compiled(escaped), node_path::restricted(escaped)}) {
        const LooseEntries compiled(node, directory);
        for (const Digest& id : compiled.ids()) {
          if (const auto record = compiled.read(id)) add(Inventory::Entry::of(*record, {}));
        }
      }
    }
  }

  [[nodiscard]] Reason explain(const Event& compile) const {
    if (!compile.detail.empty()) return {"uncacheable", compile.detail};
    if (compile.stays_on_node) {
      return {"not shared", "it may hold data, so it stays on the node that compiled it"};
    }
    if (m_ids.contains(compile.id)) {
      return {"unavailable", "it was compiled before, but no tier gave it to this job"};
    }
    if (m_untrusted.contains(compile.id)) return {"untrusted owner", m_untrusted.at(compile.id)};
    const auto same = m_by_label.find({framework_of(compile.namespace_name), compile.label});
    if (compile.label.empty() || same == m_by_label.end()) {
      if (const auto others = other_signatures(compile); !others.empty()) {
        return {"new signature", "it is cached for " + first_few(others, ", ")};
      }
      if (topics_in(compile.notes).contains(k_owner_only_topic)) {
        return {"never seen",
                "it may hold data, so it is published only to a tier that no other user can read"};
      }
      return {"never seen",
              m_has_skipped ? "entries that JITSTASH_TRUST does not admit were not compared" : ""};
    }
    const auto distance = [&](const Inventory::Entry& entry) {
      return std::tuple(entry.namespace_name != compile.namespace_name, entry.notes.empty(),
                        changed_topics(compile.notes, entry.notes).size(),
                        differing_notes(compile.notes, entry.notes), Time{} - entry.created);
    };
    return difference(compile, *std::ranges::min_element(same->second, {}, distance));
  }

private:
  /// Returns the "(int64)" of each cached label that differs from the compile's only there.
  [[nodiscard]] std::vector<std::string> other_signatures(const Event& compile) const {
    std::vector<std::string> signatures;
    const std::size_t start = compile.label.find('(');
    if (start == std::string::npos || start == 0 || compile.label[start - 1] == ' ')
      return signatures;
    const std::pair function(framework_of(compile.namespace_name),
                             compile.label.substr(0, start + 1));
    for (auto next = m_by_label.lower_bound(function); next != m_by_label.end(); ++next) {
      const auto& [framework, label] = next->first;
      if (framework != function.first || !label.starts_with(function.second)) break;
      signatures.push_back(label.substr(start));
    }
    return signatures;
  }

  void add(Inventory::Entry entry) {
    if (entry.created >= m_job->start) return;
    m_ids.insert(entry.id);
    m_by_label[{framework_of(entry.namespace_name), entry.label}].push_back(std::move(entry));
  }

  const JobUsage* m_job;
  std::set<std::string> m_frameworks;
  bool m_has_skipped = false;
  std::set<Digest> m_ids;
  std::map<std::pair<std::string, std::string>, std::vector<Inventory::Entry>> m_by_label;
  std::map<Digest, std::string> m_untrusted;
};

} // namespace

std::vector<Explained> explain(const JobUsage& job,
                               const std::vector<std::shared_ptr<const Tier>>& tiers,
                               const std::shared_ptr<const NodeDirectory>& node, Duration timeout,
                               std::vector<Error>& problems) {
  std::vector<Explained> explained;
  if (job.compiles.empty()) return explained;
  EarlierEntries earlier(job);
  for (const auto& tier : tiers) earlier.add_tier(tier, timeout, problems);
  if (node) earlier.add_node(node);
  for (const Event& compile : job.compiles) {
    auto [reason, detail] = earlier.explain(compile);
    explained.push_back({&compile, std::move(reason), std::move(detail)});
  }
  return explained;
}

} // namespace jitstash
