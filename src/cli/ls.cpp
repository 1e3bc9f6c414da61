#include "admin/inventory.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/commands.h"

#include <fmt/format.h>
#include <unistd.h>

namespace jitstash {
namespace {

std::string table_of(const Inventory& inventory) {
  std::string text =
      fmt::format("{}: {} in {}, {}\n", printable(inventory.tier),
                  counted(inventory.entries.size(), "entry", "entries"),
                  counted(inventory.packs, "pack", "packs"), human_size(inventory.bytes));
  std::size_t width = std::string_view("NAMESPACE").size();
  for (const auto& entry : inventory.entries)
    width = std::max(width, printable(entry.space).size());
  const auto add_row = [&](std::string_view space, std::string_view size, std::string_view time,
                           std::string_view label) {
    text += fmt::format("  {:<{}}  {:>10}  {:>9}  {}\n", space, width, size, time, label);
  };
  if (!inventory.entries.empty()) add_row("NAMESPACE", "SIZE", "COMPILE", "LABEL");
  for (const auto& entry : inventory.entries) {
    add_row(printable(entry.space), human_size(entry.size),
            fmt::format("{:.2f} s", to_seconds(entry.compile_time)),
            entry.label.empty() ? entry.id.hex() : printable(entry.label));
  }
  for (const Error& problem : inventory.problems) {
    text += fmt::format("  skipped {}\n", printable(problem.message()));
  }
  return text;
}

Json json_of(const Inventory& inventory) {
  Json entries = Json::array();
  for (const auto& entry : inventory.entries) {
    entries.push_back({{"namespace", entry.space},
                       {"id", entry.id.hex()},
                       {"label", entry.label},
                       {"bytes", entry.size},
                       {"compile_seconds", to_seconds(entry.compile_time)},
                       {"created", to_seconds(entry.created.time_since_epoch())},
                       {"pack", entry.pack}});
  }
  Json skipped = Json::array();
  for (const Error& problem : inventory.problems) {
    skipped.push_back({{"path", problem.subject}, {"cause", problem.cause}});
  }
  return {{"path", inventory.tier},
          {"packs", inventory.packs},
          {"bytes", inventory.bytes},
          {"entries", std::move(entries)},
          {"skipped", std::move(skipped)}};
}

} // namespace

Result<int> command_ls(const Invocation& invocation, const std::vector<std::string>& tiers,
                       bool as_json) {
  FileSystem& file_system = FileSystem::real();
  Flags flags = invocation.flags;
  if (!tiers.empty()) flags["path"] = join(tiers, ":");
  Settings settings =
      TRY(load_settings(file_system, invocation.environment, invocation.install, flags));

  std::string text;
  Json json{{"tiers", Json::array()}};
  bool failed = false;
  for (const auto& path : settings.tiers) {
    const auto tier =
        std::make_shared<const Tier>(file_system, path, Trust{geteuid(), invocation.install.owner});
    // A tier of the path comes into being with its first entry; a named one is likely a typo.
    const Inventory inventory = take_inventory(tier, settings.timeout, !tiers.empty());
    failed = failed || !inventory.complete;
    if (as_json) {
      json["tiers"].push_back(json_of(inventory));
    } else {
      text += (text.empty() ? "" : "\n") + table_of(inventory);
    }
  }
  TRY(print(as_json ? to_text(json) : text));
  return failed ? 1 : 0;
}

} // namespace jitstash
