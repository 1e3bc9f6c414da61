#include "upkeep/clear.h"

#include "cli/commands.h"
#include "cli/output.h"
#include "config/setting_values.h"
#include "node/clearings.h"
#include "os/accounts.h"
#include "sync/publish.h"
#include "tier/open_tier.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_cleared_shown = 20;

/// Returns the user of --user, unless that is the caller.
Result<std::optional<uid_t>> other_user(const Invocation& invocation, const Context& context) {
  if (invocation.user.empty()) return std::nullopt;
  const uid_t user = TRY(parse_user(std::string(trim(invocation.user)), "--user"));
  if (user == context.trust.self) return std::nullopt;
  if (context.trust.self != 0 && !invocation.dry_run) {
    return fail(ErrorKind::invalid, "--user", "only root can delete another user's packs");
  }
  if (!invocation.label.empty()) {
    return fail(ErrorKind::invalid, "--label",
                "another user's packs are only deleted whole, since every job would trust one that "
                "root has rewritten; leave out --label, or let that user clear the entry");
  }
  return user;
}

/// A tier of the path may have been deleted while warm nodes still have its entries.
Result<std::shared_ptr<const Tier>> tier_to_clear(const Invocation& invocation,
                                                  const Context& context) {
  if (!invocation.operands.empty()) {
    const std::string path = TRY(invocation.absolute(invocation.operands.front()));
    if (std::ranges::count(context.settings.tiers, path) > 0) return open_tier(path, context.trust);
  }
  return invocation.named_or_written_tier(context);
}

/// Jobs with these settings drop their copies when they read the tier, which under --share none
/// they never do. A broadcast pack would also outlast the clearing on this node.
void clear_this_node(const Context& context, const Tier& tier) {
  if (std::ranges::count(context.settings.tiers, tier.path()) == 0) return;
  const auto node = Node::open(FileSystem::real(), context);
  if (!node) return;
  apply_clearings(**node, read_clearings(tier).value_or(Clearings{}));
  if (context.job.id.empty()) BroadcastPack::discard((*node)->directory(), context.job);
}

std::string why_nothing(const Selection& selection, const ClearOutcome& outcome) {
  const std::vector known(outcome.frameworks.begin(), outcome.frameworks.end());
  if (!selection.framework.empty() && !known.empty() &&
      !outcome.frameworks.contains(lower_case(selection.framework))) {
    return fmt::format("  \"{}\" has no entries here; {}\n", printable(selection.framework),
                       printable(suggestion(selection.framework, known, "frameworks")));
  }
  if (selection.label.empty() || known.empty()) return {};
  return "  no label matches; \"jitstash ls\" shows them, and * stands for any text\n";
}

std::string text_of(const Tier& tier, const ClearRequest& request, const ClearOutcome& outcome) {
  std::vector<std::pair<ClearOutcome::Entry, Digest>> entries;
  std::uint64_t bytes = 0;
  for (const auto& [id, entry] : outcome.entries) {
    entries.emplace_back(entry, id);
    bytes += entry.bytes;
  }
  std::ranges::stable_sort(entries, {}, [](const auto& one) {
    return std::tie(one.first.namespace_name, one.first.label);
  });
  // A dry run is there to show them all.
  const std::size_t shown =
      request.dry_run ? entries.size() : std::min(entries.size(), k_cleared_shown);
  Table table({"NAMESPACE", "ID", "LABEL"});
  for (const auto& [entry, id] : std::span(entries).first(shown))
    table.add({entry.namespace_name, id.short_hex(), entry.label});
  std::string text = fmt::format(
      "{}: {} {}, {}\n{}", printable(tier.path()), request.dry_run ? "would remove" : "removed",
      counted(entries.size(), "entry", "entries"), human_size(bytes), table.text());
  if (shown < entries.size()) text += fmt::format("  and {} more\n", entries.size() - shown);
  if (entries.empty() && outcome.problems.empty()) text += why_nothing(request.selection, outcome);
  if (outcome.packs_of_others > 0) {
    text += fmt::format("  left {} that you did not publish\n",
                        counted(outcome.packs_of_others, "pack", "packs"));
  }
  return text + skipped_lines(outcome.problems);
}

Json json_of(const Tier& tier, const ClearRequest& request, const ClearOutcome& outcome) {
  Json entries = Json::array();
  for (const auto& [id, entry] : outcome.entries) {
    entries.push_back({{"namespace", entry.namespace_name},
                       {"id", id.hex()},
                       {"label", entry.label},
                       {"bytes", entry.bytes}});
  }
  return {{"path", tier.path()},
          {"dry_run", request.dry_run},
          {"removed", entries.size()},
          {"entries", entries},
          {"packs_of_others", outcome.packs_of_others},
          {"skipped", json_of(outcome.problems)}};
}

} // namespace

Result<int> command_clear(const Invocation& invocation) {
  const Context context = TRY(invocation.context());
  const auto user = TRY(other_user(invocation, context));
  const auto tier = TRY(tier_to_clear(invocation, context));
  ClearRequest request{
      {std::string(trim(invocation.framework)), std::string(trim(invocation.label))},
      invocation.dry_run,
      WritePolicy::of(context.settings),
      claim_lifetime(context.settings)};
  request.policy.even_promoted = true;
  ProgressLine line("clear");
  const ClearOutcome outcome = TRY(user ? clear_user(*tier, *user, request, line.progress())
                                        : clear_own(*tier, request, line.progress()));
  line.clear();
  if (!user && !request.dry_run) clear_this_node(context, *tier);
  return print(invocation.as_json ? to_text(json_of(*tier, request, outcome))
                                  : text_of(*tier, request, outcome),
               outcome.problems.empty() ? 0 : 1);
}

} // namespace jitstash
