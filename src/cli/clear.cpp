#include "upkeep/clear.h"

#include "cli/commands.h"
#include "cli/output.h"
#include "config/catalog.h"
#include "config/setting_values.h"
#include "inspect/inventory.h"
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

/// Other nodes drop their copies when their next job step reads the tier. This one does so at once,
/// also for jobs that never read it, as under --share none.
void clear_this_node(const Context& context, const Tier& tier) {
  const auto node = node_directory_of(context);
  if (!node) return;
  apply_clearings_at_once(*node, tier.path(), read_clearings(tier).value_or(Clearings{}));
  // A job's own broadcast stays, since all its nodes must hit alike.
  if (context.job.id.empty()) BroadcastPack::discard(*node, context.job);
}

/// Returns how many selected entries each other tier of the path can still serve.
std::map<std::string, std::size_t> held_elsewhere(const Context& context, const Tier& cleared,
                                                  const Selection& selection) {
  std::map<std::string, std::size_t> counts;
  if (std::ranges::count(context.settings.tiers, cleared.path()) == 0) return counts;
  for (const auto& tier : tiers_of(context)) {
    if (tier->path() == cleared.path()) continue;
    const auto is_wanted = [&](const std::string& name) { return selection.includes(name); };
    for (const auto& entry :
         take_inventory(tier, context.settings.timeout, false, is_wanted).entries) {
      if (selection.includes(entry.namespace_name, entry.label, entry.id)) ++counts[tier->path()];
    }
  }
  return counts;
}

/// Says what could still give a job the code that the user wants to be rid of.
std::string caveats(const Invocation& invocation, const ClearOutcome& outcome,
                    const std::map<std::string, std::size_t>& elsewhere) {
  std::string text;
  for (const auto& [path, count] : elsewhere) {
    text += fmt::format("  note: {} also holds {}, which jobs still load\n", printable(path),
                        counted(count, "such entry", "such entries"));
  }
  if (outcome.entries.empty()) {
    const bool is_noted = !invocation.dry_run && invocation.user.empty();
    return is_noted
               ? text +
                     "  note: if your jobs have left such entries on nodes, those are dropped too\n"
               : text;
  }
  const auto is_numbas = [](const auto& entry) {
    return framework_of(entry.second.namespace_name) == "numba";
  };
  if (!invocation.label.empty() && std::ranges::any_of(outcome.entries, is_numbas)) {
    text += "  note: a cached function has its own copy of the functions that it calls; clear "
            "those that call these too\n";
  }
  if (invocation.dry_run) return text;
  return text + (invocation.user.empty()
                     ? "  note: a node drops its copies when a job next reads this tier; running "
                       "programs keep theirs\n"
                     : "  note: a job of that user's can publish them again from a warm node\n");
}

std::string why_nothing(const Selection& selection, const ClearOutcome& outcome) {
  const std::vector known(outcome.frameworks.begin(), outcome.frameworks.end());
  if (!selection.framework.empty() && !known.empty() &&
      !outcome.frameworks.contains(lower_case(selection.framework))) {
    return fmt::format("  \"{}\" has no entries here; {}\n", printable(selection.framework),
                       printable(suggestion(selection.framework, known, "frameworks")));
  }
  if (selection.label.empty() || (known.empty() && outcome.packs_of_others == 0)) return {};
  if (outcome.packs_of_others > 0)
    return "  no label of yours matches; another user's entry only that user can clear\n";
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
  text += packs_left_line(outcome.packs_of_others);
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
  const auto elsewhere = user ? std::map<std::string, std::size_t>{}
                              : held_elsewhere(context, *tier, request.selection);
  Json json = json_of(*tier, request, outcome);
  json["in_other_tiers"] = elsewhere;
  return print(invocation.as_json
                   ? to_text(json)
                   : text_of(*tier, request, outcome) + caveats(invocation, outcome, elsewhere),
               outcome.problems.empty() ? 0 : 1);
}

} // namespace jitstash
