#include "cli/commands.h"
#include "cli/output.h"
#include "inspect/inventory.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

std::vector<Error> skipped_in(const Inventory& inventory) {
  std::vector<Error> skipped = inventory.problems;
  std::map<Owner, std::size_t> counts;
  for (const auto& [id, owner] : inventory.untrusted_entries) ++counts[owner];
  for (const auto& [owner, count] : counts) {
    skipped.push_back({ErrorKind::untrusted, inventory.tier,
                       fmt::format("{} may hold code of {}, which JITSTASH_TRUST does not admit",
                                   counted(count, "entry", "entries"), describe_owner(owner))});
  }
  return skipped;
}

std::string table_of(const Inventory& inventory) {
  Table table({"NAMESPACE", ">SIZE", ">COMPILE", "CREATED", "ID", "LABEL"});
  for (const auto& entry : inventory.entries) {
    table.add({entry.namespace_name, human_size(entry.size), human_time(entry.compile_time),
               local_time(entry.created), entry.id.short_hex(), entry.label});
  }
  return fmt::format("{}: {} in {}, {}\n{}{}", printable(inventory.tier),
                     counted(inventory.entries.size(), "entry", "entries"),
                     counted(inventory.packs, "pack", "packs"), human_size(inventory.bytes),
                     table.text(), skipped_lines(skipped_in(inventory)));
}

Json json_of(const Inventory& inventory) {
  Json entries = Json::array();
  for (const auto& entry : inventory.entries) {
    entries.push_back({{"namespace", entry.namespace_name},
                       {"id", entry.id.hex()},
                       {"label", entry.label},
                       {"bytes", entry.size},
                       {"compile_seconds", to_seconds(entry.compile_time)},
                       {"created", epoch_seconds(entry.created)},
                       {"pack", entry.pack}});
  }
  return {{"path", inventory.tier},
          {"packs", inventory.packs},
          {"bytes", inventory.bytes},
          {"entries", std::move(entries)},
          {"skipped", json_of(skipped_in(inventory))}};
}

} // namespace

Result<int> command_ls(const Invocation& invocation) {
  const Context context = TRY(invocation.context(true));
  std::string text;
  Json json{{"tiers", Json::array()}};
  bool failed = false;
  for (const auto& tier : tiers_of(context)) {
    // A tier of the path does not exist before its first entry, but a missing operand is likely a
    // typo.
    const Inventory inventory =
        take_inventory(tier, context.settings.timeout, !invocation.operands.empty());
    failed = failed || !inventory.complete;
    if (invocation.as_json) {
      json["tiers"].push_back(json_of(inventory));
    } else {
      text += (text.empty() ? "" : "\n") + table_of(inventory);
    }
  }
  return print(invocation.as_json ? to_text(json) : text, failed ? 1 : 0);
}

} // namespace jitstash
