#include "node/node.h"

#include "tier/open_tier.h"
#include "util/quantity.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace jitstash {
namespace {

// All trouble with storage is one topic, since one fault tends to show in several ways.
constexpr std::string_view k_storage = "storage";

std::string down_flag(const Tier& tier) { return "down " + tier.path(); }

} // namespace

Context Context::of(Settings settings, Run run, const Environment& environment,
                    const Install& install) {
  Job job = Job::detect(environment);
  auto candidates = NodeDirectory::candidates(job, environment);
  Trust trust{geteuid(), install.owner, settings.trust};
  static const auto* const extra_owners = new std::shared_ptr(std::make_shared<Owners>());
  return {std::move(settings), std::move(job),        std::move(run),
          std::move(trust),    std::move(candidates), *extra_owners};
}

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
      m_journal(*m_directory, locks, m_context.run) {
  if (settings().share == ShareMode::none || settings().cache == CacheMode::none) return;
  for (const auto& path : settings().tiers) {
    m_tiers.push_back(open_tier(path, m_context.trust, m_directory->root().file_system()));
  }
}

std::vector<std::size_t> Node::tiers_to_write() const {
  std::vector<std::size_t> chosen;
  if (settings().share != ShareMode::readwrite) return chosen;
  for (std::size_t index = 0; index < m_tiers.size(); ++index) {
    const Tier& tier = *m_tiers[index];
    if ((settings().write.empty() || tier.path() == settings().write) && !is_down(tier)) {
      chosen.push_back(index);
    }
  }
  return chosen;
}

std::shared_ptr<const BroadcastPack> Node::broadcast() {
  if (const auto lock = lock_process_state(); m_broadcast) return *m_broadcast;
  load_broadcast(false);
  return broadcast();
}

void Node::load_broadcast(bool agreed) {
  auto found =
      m_tiers.empty() ? nullptr : BroadcastPack::find(*m_directory, m_context.job, m_context.run);
  const auto lock = lock_process_state();
  m_agreed = found && (agreed || found->is_confirmed());
  m_broadcast = std::move(found);
}

std::shared_ptr<const BroadcastPack> Node::agreed_broadcast() {
  auto found = broadcast();
  const auto lock = lock_process_state();
  return m_agreed ? found : nullptr;
}

bool Node::note_loaded(const Owners& owners) {
  for (const Owner owner : owners) {
    if (const auto lock = lock_process_state(); m_noted.contains(owner)) continue;
    const std::string name = node_path::within(node_path::k_extra_owners, std::to_string(owner));
    if (!m_directory->root().status(name) && !m_directory->write(name, "")) return false;
    const auto lock = lock_process_state();
    m_noted.insert(owner);
    m_context.extra_owners->insert(owner);
  }
  return true;
}

Owners Node::loaded_by_process() const {
  const auto lock = lock_process_state();
  return *m_context.extra_owners;
}

Owners Node::loaded_on_node() const {
  Owners owners = loaded_by_process();
  for (const auto& name : m_directory->list(node_path::k_extra_owners)) {
    owners.insert(leading_number<Owner>(name));
  }
  return owners;
}

void Node::warn(std::string_view topic, const std::string& message, bool hides_compiles) {
  m_journal.add(Event::problem(message, hides_compiles));
  if (m_job_flags.set(fmt::format("warned {}", topic))) say(message);
}

void Node::note_timeout(const Tier& tier) {
  m_job_flags.set(down_flag(tier));
  warn(k_storage, fmt::format("{} gave no answer in time; this node goes on without it. "
                              "If it is only slow, raise JITSTASH_TIMEOUT from {}.",
                              tier.path(), to_seconds(settings().timeout)));
}

void Node::note_read_failure(const Tier& tier, const Error& error) {
  if (error.subject.starts_with(m_directory->root().path())) {
    note_local_failure(error); // A fetch also writes on the node.
  } else if (error.kind == ErrorKind::timeout) {
    note_timeout(tier);
  } else if (error.kind == ErrorKind::damaged) {
    warn(k_storage, fmt::format("{} is damaged ({}); what it lost is compiled again. Its owner's "
                                "next publish repairs it, or \"jitstash verify --repair {}\".",
                                error.subject, error.cause, tier.path()));
  } else if (error.kind == ErrorKind::untrusted) {
    warn("trust", fmt::format("skipped {} ({}). Cached code runs as you; \"jitstash ls\" lists all "
                              "that is skipped.",
                              error.subject, error.cause));
  } else {
    warn(k_storage, fmt::format("cannot fetch from {} ({}); what it holds is compiled again. "
                                "Check the file system, or change JITSTASH_PATH.",
                                tier.path(), error.message()));
  }
}

void Node::note_write_failure(const Tier& tier, const Error& error) {
  if (error.kind == ErrorKind::timeout) {
    note_timeout(tier);
    return;
  }
  const char* fix = "Check the file system, or change JITSTASH_PATH.";
  if (error.is_refusal()) {
    fix = "Add a writable tier to JITSTASH_PATH, or set JITSTASH_SHARE=read.";
  } else if (error.kind == ErrorKind::full) {
    fix = "Run \"jitstash gc\" to free space there, or change JITSTASH_PATH.";
  }
  warn(k_storage, fmt::format("cannot write to {} ({}); new entries do not reach it. {}",
                              tier.path(), error.cause, fix));
}

void Node::note_backlog(const Tier& tier, std::size_t entries) {
  warn(k_storage, fmt::format("{} did not reach {} in time, and this node's next jobs publish "
                              "them. To finish sooner, raise JITSTASH_TIMEOUT from {}.",
                              counted(entries, "entry", "entries"), tier.path(),
                              to_seconds(settings().timeout)));
}

void Node::note_local_failure(const Error& error) {
  const char* fix =
      error.kind == ErrorKind::full ? "Free space there, or change" : "Check it, or change";
  warn(k_storage, fmt::format("cannot write to {} ({}); new entries are not kept. {} "
                              "JITSTASH_LOCAL_DIR.",
                              m_directory->root().path(), error.cause, fix));
}

bool Node::is_down(const Tier& tier) const { return m_job_flags.is_set(down_flag(tier)); }

bool Node::any_tier_is_down() const {
  return std::ranges::any_of(m_tiers, [this](const auto& tier) { return is_down(*tier); });
}

} // namespace jitstash
