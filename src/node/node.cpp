#include "node/node.h"

#include "node/clearings.h"
#include "tier/open_tier.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {

Result<std::unique_ptr<Node>> Node::open(FileSystem& file_system, Context context) {
  auto directory = TRY(
      NodeDirectory::open(file_system, context.settings, context.trust, context.local_candidates));
  Locks* locks = TRY(Locks::in(directory->root()));
  return std::make_unique<Node>(std::move(context), std::move(directory), *locks);
}

std::string Node::explain_failure(const Error& error) {
  return fmt::format("no node-local directory ({}); nothing is cached. Set JITSTASH_LOCAL_DIR to "
                     "a directory of this node that you can write.",
                     error.message());
}

Node::Node(Context context, std::shared_ptr<const NodeDirectory> directory, Locks& locks)
    : m_context(std::move(context)), m_directory(std::move(directory)), m_locks(&locks),
      m_job_flags(*m_directory, locks, m_context.job.id, m_context.run.start),
      m_journal(*m_directory, locks, m_context.run),
      m_warnings(*m_directory, m_job_flags, m_journal, m_context.settings.timeout),
      m_log(m_directory->root().file_system(), m_context, m_job_flags, m_warnings),
      m_loaded_owners(*m_directory, m_context.extra_owners), m_broadcast(*m_directory, m_context) {
  if (!m_context.uses_tiers()) return;
  for (const auto& path : settings().tiers) {
    m_tiers.push_back(open_tier(path, m_context.trust, m_directory->root().file_system()));
  }
}

std::vector<std::size_t> Node::tiers_to_write() const {
  std::vector<std::size_t> chosen;
  if (settings().share != ShareMode::readwrite) return chosen;
  for (std::size_t index = 0; index < m_tiers.size(); ++index) {
    const Tier& tier = *m_tiers[index];
    if ((settings().write.empty() || tier.path() == settings().write) &&
        !m_warnings.is_down(tier)) {
      chosen.push_back(index);
    }
  }
  return chosen;
}

Result<void> Node::adopt_broadcast(const std::string& incoming) {
  TRY(BroadcastPack::adopt(*m_directory, m_context.job, incoming));
  if (const auto pack = BroadcastPack::find(*m_directory, m_context.job, m_context.run)) {
    apply_clearings(*this, pack->clearings());
  }
  return {};
}

bool Node::any_tier_is_down() const {
  return std::ranges::any_of(m_tiers,
                             [this](const auto& tier) { return m_warnings.is_down(*tier); });
}

} // namespace jitstash
