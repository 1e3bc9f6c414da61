#include "usage/clearing.h"

#include "config/catalog.h"
#include "util/text.h"

#include <fnmatch.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::string_view k_clearings_namespace = "cleared 1";
constexpr std::string_view k_clearings_suffix = ".cleared";
constexpr std::size_t k_most_clearings = 1000;
constexpr std::size_t k_largest_clearings = 4 * k_mib;
constexpr std::size_t k_shortest_id = 8;
constexpr int k_attempts_to_read_clearings = 8;

struct ClearingFiles {
  std::vector<std::string> names;
  Clearings clearings;
};

Result<ClearingFiles> read_files(const UsageStore& store) {
  ClearingFiles files{TRY(store.list()), {}};
  std::erase_if(files.names,
                [](const auto& name) { return !is_generated_name(name, k_clearings_suffix); });
  for (const auto& name : files.names) {
    auto read = store.read(name, k_largest_clearings).and_then([&](std::string bytes) {
      return decode_clearings(std::move(bytes), store.path() + '/' + name);
    });
    if (failed_as(read, ErrorKind::damaged)) read = Clearings{{digest(name), {}, Time::max()}};
    for (Clearing& clearing : TRY(std::move(read))) {
      if (std::ranges::count(files.clearings, clearing.id, &Clearing::id) > 0) continue;
      files.clearings.push_back(std::move(clearing));
    }
  }
  return files;
}

/// A file that vanishes was folded into one that the listing may lack.
Result<ClearingFiles> read_settled_files(const UsageStore& store) {
  auto files = read_files(store);
  for (int attempt = 1; failed_as(files, &Error::is_race) && attempt < k_attempts_to_read_clearings;
       ++attempt) {
    files = read_files(store);
  }
  return files;
}

} // namespace

bool Selection::includes(std::string_view namespace_name) const {
  if (framework == namespace_name) return true;
  return !holds_pytools_data(namespace_name) &&
         (framework.empty() || lower_case(framework) == framework_of(namespace_name));
}

bool Selection::includes(std::string_view namespace_name, std::string_view entry_label,
                         const Digest& id) const {
  if (!includes(namespace_name)) return false;
  if (label.empty() || label == entry_label) return true;
  if (label.size() >= k_shortest_id && id.hex().starts_with(label)) return true;
  const std::string function(trim(entry_label.substr(0, entry_label.find('('))));
  const auto fits = [this](const std::string& text) {
    return fnmatch(label.c_str(), text.c_str(), 0) == 0;
  };
  const bool is_call = entry_label.ends_with(')');
  return fits(std::string(entry_label)) ||
         (is_call && (fits(function) || function.ends_with('.' + label)));
}

bool Clearing::covers_file(std::string_view namespace_name, std::string_view path,
                           Time modified) const {
  return modified < time &&
         selection.includes(namespace_name, path, entry_id(namespace_name, path));
}

std::string encode_clearings(const Clearings& clearings) {
  std::string body;
  for (const Clearing& clearing : clearings) {
    append_digest(body, clearing.id);
    append_text(body, clearing.selection.framework);
    append_text(body, clearing.selection.label);
    append_time(body, clearing.time);
  }
  return Record::encode({k_clearings_namespace, {}, {}, {}, {}}, body).bytes();
}

Result<Clearings> decode_clearings(std::string bytes, const std::string& origin) {
  const auto damaged = [&] {
    return fail(ErrorKind::damaged, origin, "it is no note of a clearing");
  };
  const Record record = TRY(Record::parse(std::move(bytes), origin));
  if (record.info().namespace_name != k_clearings_namespace ||
      record.value_size() > k_largest_clearings) {
    return damaged();
  }
  const std::string body = TRY(record.value());
  Clearings clearings;
  ByteReader in(body);
  while (!in.rest().empty()) {
    Clearing& clearing = clearings.emplace_back();
    clearing.id = in.digest();
    clearing.selection.framework = in.text();
    clearing.selection.label = in.text();
    clearing.time = in.time();
  }
  if (!in.ok()) return damaged();
  return clearings;
}

Result<Clearings> read_clearings(const Tier& tier) {
  auto files = tier.open_usage_of(tier.trust().self).and_then([](const auto& store) {
    return read_settled_files(*store);
  });
  if (failed_as(files, ErrorKind::missing)) return Clearings{};
  return TRY(std::move(files)).clearings;
}

Result<void> leave_clearing(const Tier& tier, const WritePolicy& policy, Clearing clearing) {
  const auto store = TRY(tier.open_own_usage(policy));
  auto [folded, clearings] = TRY(read_settled_files(*store));
  // To drop more from the nodes than was asked for costs only compiles.
  if (clearings.size() >= k_most_clearings) clearing.selection = {};
  std::erase_if(clearings, [&](const Clearing& earlier) {
    return earlier.selection == clearing.selection ||
           (clearing.selection == Selection{} && !holds_pytools_data(earlier.selection.framework));
  });
  clearings.push_back(std::move(clearing));
  const auto content = [&, &all = clearings](Duration server_ahead) -> Result<std::string> {
    all.back().time = tier.local_time() + server_ahead;
    return encode_clearings(all);
  };
  TRY(store->write(random_name() + std::string(k_clearings_suffix), content));
  for (const auto& name : folded) best_effort(store->remove(name));
  return {};
}

} // namespace jitstash
