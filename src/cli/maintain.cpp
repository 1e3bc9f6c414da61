// This file has the commands that change a tier: init, promote, export, gc and verify.

#include "cli/commands.h"
#include "cli/output.h"
#include "config/setting_values.h"
#include "os/accounts.h"
#include "os/files.h"
#include "sync/publish.h"
#include "tier/init.h"
#include "tier/open_tier.h"
#include "upkeep/gc.h"
#include "upkeep/promotion.h"
#include "upkeep/verification.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace jitstash {
namespace {

Result<std::set<uid_t>> approved_users(const Invocation& invocation) {
  std::set<uid_t> users;
  for (const auto& list : invocation.from_users) {
    for (const auto& name : split(list, ',')) {
      users.insert(TRY(parse_user(std::string(trim(name)), "--from-user")));
    }
  }
  return users;
}

/// Says which directory, if any, keeps out those who are neither its owner nor in `group`.
std::string closed_directory_note(const std::string& path, std::optional<gid_t> group) {
  const File top = FileSystem::real().top();
  for (std::string place = path; !place.empty(); place = parent_of(place)) {
    const auto status = top.status(place + "/.");
    if (!status || (status->mode & S_IXOTH) != 0 ||
        (status->group == group && (status->mode & S_IXGRP) != 0))
      continue;
    return fmt::format("  note: {} has mode {:o}, so not all users can reach it\n",
                       printable(place), status->mode & ALLPERMS);
  }
  return {};
}

std::string damage_in_words(const Verified& result) {
  const auto unread =
      static_cast<std::size_t>(std::ranges::count_if(result.damage, &Verified::Damage::is_unread));
  std::vector<std::string> parts;
  if (result.damage.size() > unread) {
    parts.push_back(counted(result.damage.size() - unread, "damaged file", "damaged files"));
  }
  if (unread > 0) parts.push_back(counted(unread, "unreadable file", "unreadable files"));
  return parts.empty() ? "no damage" : join(parts, ", ");
}

Result<int> report_promotion(const Invocation& invocation, const std::string& path,
                             const Promoted& result) {
  std::string text =
      fmt::format("{}: copied {}, {}", printable(path), counted(result.copied, "entry", "entries"),
                  human_size(result.bytes));
  text +=
      result.already_there == 0 ? "\n" : fmt::format("; {} there already\n", result.already_there);
  Json left_out = Json::array();
  for (const auto& [owner, packs] : result.packs_left_out) {
    text += fmt::format("  left out {} of {}; --from-user {} copies that code as yours\n",
                        counted(packs, "pack", "packs"), printable(describe_owner(owner)),
                        printable(user_name(owner)));
    left_out.push_back({{"uid", owner}, {"packs", packs}});
  }
  for (const auto& [owner, entries] : result.entries_left_out) {
    text += fmt::format("  left out {} that may hold code of {}\n",
                        counted(entries, "entry", "entries"), printable(describe_owner(owner)));
    left_out.push_back({{"uid", owner}, {"entries", entries}});
  }
  if (result.private_modules > 0) {
    text += fmt::format("  left out the bytecode of {} that not every user can read\n",
                        counted(result.private_modules, "module", "modules"));
    left_out.push_back({{"modules", result.private_modules}});
  }
  const Json json{{"path", path},          {"copied", result.copied},
                  {"bytes", result.bytes}, {"already_there", result.already_there},
                  {"left_out", left_out},  {"skipped", json_of(result.problems)}};
  text += skipped_lines(result.problems) + closed_directory_note(path, std::nullopt);
  return print(invocation.as_json ? to_text(json) : text, result.unread ? 1 : 0);
}

Result<int> report_gc(const Invocation& invocation, const std::string& path,
                      const GcOutcome& outcome) {
  Table table({"NAMESPACE", ">KEPT", ">EVICTED", ">BEFORE", ">AFTER", ">PACKS REWRITTEN"});
  Json namespaces = Json::object();
  GcOutcome::Namespace all;
  for (const auto& [name, counts] : outcome.namespaces) {
    table.add({name, std::to_string(counts.kept), std::to_string(counts.evicted),
               human_size(counts.bytes_before), human_size(counts.bytes_after),
               std::to_string(counts.packs_rewritten)});
    namespaces[name] = {{"kept", counts.kept},
                        {"evicted", counts.evicted},
                        {"bytes_before", counts.bytes_before},
                        {"bytes_after", counts.bytes_after},
                        {"packs_rewritten", counts.packs_rewritten}};
    all = {all.kept + counts.kept, all.evicted + counts.evicted,
           all.bytes_before + counts.bytes_before, all.bytes_after + counts.bytes_after};
  }
  const Json json{{"path", path},
                  {"dry_run", invocation.dry_run},
                  {"kept", all.kept},
                  {"evicted", all.evicted},
                  {"bytes_before", all.bytes_before},
                  {"bytes_after", all.bytes_after},
                  {"litter", outcome.leftovers},
                  {"packs_of_others", outcome.packs_of_others},
                  {"namespaces", namespaces},
                  {"skipped", json_of(outcome.problems)}};
  std::string text = fmt::format(
      "{}: {} {} and {}; {} of yours {}\n{}", printable(path),
      invocation.dry_run ? "would remove" : "removed", counted(all.evicted, "entry", "entries"),
      counted(outcome.leftovers, "leftover", "leftovers"), human_size(all.bytes_after),
      invocation.dry_run ? "would stay" : "stay", table.text());
  if (all.evicted > 0) {
    std::size_t jobs = 0;
    for (const auto& [user, count] : outcome.jobs_by_user) jobs += count;
    text += fmt::format("  judged by the records of {} of {}\n", counted(jobs, "job", "jobs"),
                        counted(outcome.jobs_by_user.size(), "user", "users"));
  }
  text += packs_left_line(outcome.packs_of_others);
  return print(invocation.as_json ? to_text(json) : text + skipped_lines(outcome.problems),
               outcome.problems.empty() ? 0 : 1);
}

} // namespace

Result<int> command_init(const Invocation& invocation) {
  if (invocation.shared == !invocation.group.empty()) {
    return fail(ErrorKind::invalid, "init",
                "give either --shared or --group NAME; a private tier needs no init");
  }
  TierAccess access{TierAccess::Kind::shared};
  if (!invocation.shared) {
    access = {TierAccess::Kind::group, TRY(parse_group(invocation.group, "--group"))};
  }
  const std::string path = TRY(invocation.absolute(invocation.operands.front()));
  const auto opened = init_tier(FileSystem::real(), path, access);
  if (failed_as(opened, &Error::is_refusal)) {
    return fail(ErrorKind::read_only, path,
                fmt::format("{}; it must be a place of yours{}", opened.error().cause,
                            invocation.shared ? "" : ", and you a member of the group"));
  }
  TRY(opened);
  const std::string rule = invocation.shared ? "everyone" : "group:" + printable(invocation.group);
  const std::string create = invocation.shared ? "shared" : rule;
  return print(fmt::format(
      "{0}: ready. Users run each other's entries only if they ask to, as with\n"
      "  JITSTASH_PATH={0} JITSTASH_TRUST={1} JITSTASH_CREATE={2}\n"
      "That lets all of them run code in your jobs. To load only one user's, trust user:NAME.\n{3}",
      printable(path), rule, create,
      closed_directory_note(path, invocation.shared ? std::nullopt : std::optional(access.group))));
}

Result<int> command_promote(const Invocation& invocation) {
  const auto from = TRY(invocation.named_or_written_tier(TRY(invocation.context())));
  const std::string to = TRY(invocation.absolute(invocation.operands.back()));
  ProgressLine line("promote");
  const Promoted result = TRY(promote(*from, *open_tier(to, from->trust()),
                                      TRY(approved_users(invocation)), line.progress()));
  line.clear();
  return report_promotion(invocation, to, result);
}

Result<int> command_export(const Invocation& invocation) {
  const auto from = TRY(invocation.named_or_written_tier(TRY(invocation.context())));
  const std::string path = TRY(invocation.absolute(invocation.output));
  ProgressLine line("export");
  const Promoted result = TRY(export_tier(FileSystem::real(), *from, path,
                                          TRY(approved_users(invocation)), line.progress()));
  line.clear();
  return report_promotion(invocation, path, result);
}

Result<int> command_gc(const Invocation& invocation) {
  const Context context = TRY(invocation.context());
  GcRequest request{
      context.settings.max_size, {}, claim_lifetime(context.settings), invocation.dry_run};
  if (!invocation.older_than.empty()) {
    request.older_than = TRY(parse_age(invocation.older_than, "--older-than"));
  }
  const auto tier = TRY(invocation.named_or_written_tier(context));
  // The default limit is for what jobs write, not for what was put there on purpose.
  const bool is_promoted = TRY(tier->describe()).is_promoted;
  if (is_promoted && trim(invocation.flags.at("max_size")).empty()) {
    request.max_size = k_unlimited;
  }
  auto others = TRY(invocation.usage_tiers(context));
  request.elsewhere_is_named = !others.empty();
  std::ranges::copy(tiers_of(context), std::back_inserter(others));
  std::erase_if(others, [&](const auto& other) { return other->path() == tier->path(); });
  request.elsewhere = History::read(others, true, context.settings.timeout);
  request.force = invocation.force;
  ProgressLine line("gc");
  const GcOutcome outcome = TRY(collect_garbage(*tier, request, line.progress()));
  line.clear();

  return report_gc(invocation, tier->path(), outcome);
}

Result<int> command_verify(const Invocation& invocation) {
  const auto tier = TRY(invocation.named_or_written_tier(TRY(invocation.context())));
  ProgressLine line("verify");
  const Verified result =
      TRY(verify(FileSystem::real(), *tier, invocation.repair, line.progress()));
  line.clear();

  std::string text = fmt::format("{}: {} in {}, {}; {}\n", printable(tier->path()),
                                 counted(result.entries, "sound entry", "sound entries"),
                                 counted(result.packs, "pack", "packs"), human_size(result.bytes),
                                 damage_in_words(result));
  Json damaged = Json::array();
  for (const auto& damage : result.damage) {
    text += fmt::format("  {} {}: {}",
                        damage.repaired    ? "repaired"
                        : damage.is_unread ? "unreadable"
                                           : "damaged",
                        printable(damage.path), damage.cause);
    text += damage.why_not_repaired.empty()
                ? "\n"
                : fmt::format(" (not repaired: {})\n", damage.why_not_repaired);
    damaged.push_back({{"path", damage.path},
                       {"cause", damage.cause},
                       {"sound_entries", damage.sound_entries},
                       {"unreadable", damage.is_unread},
                       {"repaired", damage.repaired}});
  }
  const bool sound = std::ranges::all_of(result.damage, &Verified::Damage::repaired);
  text += skipped_lines(result.skipped) +
          (invocation.repair || std::ranges::all_of(result.damage, &Verified::Damage::is_unread)
               ? ""
               : "--repair keeps every sound entry, and drops the rest.\n");
  const Json json{{"path", tier->path()},      {"packs", result.packs},
                  {"entries", result.entries}, {"bytes", result.bytes},
                  {"damaged", damaged},        {"skipped", json_of(result.skipped)}};
  return print(invocation.as_json ? to_text(json) : text, sound ? 0 : 1);
}

} // namespace jitstash
