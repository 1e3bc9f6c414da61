#include "inspect/pytools_data.h"

#include "node/loose.h"
#include "pack/pack.h"
#include "upkeep/eviction.h"
#include "util/text.h"

#include <algorithm>

namespace jitstash {
namespace {

/// Returns the records that a job would have seen, in the order in which it preferred them.
Result<std::vector<Record>> records_in(const Tier& tier) {
  const Listing listing = TRY(tier.list({}));
  for (const Error& skipped : listing.skipped) {
    if (skipped.kind != ErrorKind::untrusted) return Failure(skipped);
  }
  std::vector<Record> records;
  for (const PackRef& ref : listing.packs) {
    if (!ref.is_bundle() && !holds_pytools_data(ref.namespace_name())) continue;
    auto source = TRY(tier.open(ref));
    const Pack pack = TRY(Pack::open(std::move(source)));
    const bool is_whole = TRY(pack.for_each([&](const Slot&, const Record& record) {
      if (holds_pytools_data(record.info().namespace_name) && tier.admit(ref, record))
        records.push_back(record);
    }));
    if (!is_whole) {
      return fail(ErrorKind::damaged, pack.source().path(),
                  "part of it is damaged; \"jitstash verify --repair\" keeps the rest");
    }
  }
  std::ranges::stable_sort(records, {}, &Record::rank);
  return records;
}

/// Returns the records on the node. They may never have been published, as when no tier could be
/// written.
std::vector<Record> records_on(const std::shared_ptr<const NodeDirectory>& node) {
  std::vector<Record> records;
  for (const auto& escaped : node->list(node_path::k_namespaces)) {
    if (!holds_pytools_data(from_file_name(escaped))) continue;
    const LooseEntries compiled(node, node_path::compiled(escaped));
    for (const Digest& id : compiled.ids()) {
      if (auto record = compiled.read(id)) records.push_back(std::move(*record));
    }
  }
  return records;
}

} // namespace

Result<std::map<std::string, std::string>> read_pytools_data(Node& node) {
  std::map<std::string, std::string> values;
  const auto add = [&](const std::vector<Record>& records) -> Result<void> {
    for (const Record& record : records) values.emplace(record.info().key, TRY(record.value()));
    return {};
  };
  for (const auto& tier : node.tiers()) TRY(records_in(*tier).and_then(add));
  TRY(add(records_on(node.shared_directory())));
  return values;
}

} // namespace jitstash
