#include "inspect/difference.h"

#include "util/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::string_view k_source_topic = "source";
constexpr std::size_t k_most_items_named = 5;

using Topics = decltype(topics_in({}));

/// Such a note only describes what another one hashes.
bool is_description(std::string_view topic) {
  return topic == k_host_topic || topic == k_processor_topic || topic == k_device_topic ||
         topic.starts_with(k_option_topic);
}

std::string value_in(const Topics& topics, std::string_view topic, const char* otherwise = "") {
  const auto found = topics.find(topic);
  return found != topics.end() ? found->second : otherwise;
}

/// Returns a text such as "fastmath is True, was off" for each option that differs.
std::vector<std::string> changed_options(const Topics& now, const Topics& before) {
  std::vector<std::string> changes;
  if (!now.contains(k_option_topic) || !before.contains(k_option_topic)) return changes;
  Topics both = now;
  both.insert(before.begin(), before.end());
  for (const auto& [topic, unused] : both) {
    const std::string is = value_in(now, topic, "not set");
    const std::string was = value_in(before, topic, "not set");
    if (!topic.starts_with(k_option_topic) || is == was) continue;
    const std::string name = topic.substr(k_option_topic.size());
    // An adapter writes # and a hash for a value that is too long to show, or may be private.
    const bool is_hidden = is.starts_with('#') && was.starts_with('#');
    changes.push_back(is_hidden ? name + " has another value"
                                : fmt::format("{} is {}, was {}", name, is, was));
  }
  return changes;
}

std::string other_hardware(const Topics& now, const Topics& before, std::string_view topic,
                           const char* unknown) {
  const std::string is = value_in(now, topic);
  const std::string was = value_in(before, topic);
  if (was.empty() || is.empty()) return fmt::format("it is cached for another {}", unknown);
  if (is != was) return fmt::format("it is cached for {}, and ran on {}", was, is);
  // A setting such as NUMBA_CPU_NAME can choose another target.
  const auto options = changed_options(now, before);
  return options.empty() ? fmt::format("it is cached for another kind of {}", was)
                         : first_few(options, "; ");
}

} // namespace

std::string first_few(std::vector<std::string> items, std::string_view separator) {
  if (const std::size_t count = items.size(); count > k_most_items_named) {
    items.resize(k_most_items_named);
    items.push_back(fmt::format("{} more", count - k_most_items_named));
  }
  return join(items, separator);
}

std::vector<std::string> changed_topics(std::string_view notes, std::string_view other_notes) {
  auto mine = topics_in(notes);
  auto others = topics_in(other_notes);
  std::vector<std::string> changed;
  if (mine.empty() || others.empty()) return changed;
  for (Topics* topics : {&mine, &others}) {
    std::erase_if(*topics, [](const auto& note) { return is_description(note.first); });
  }
  std::vector<std::string> unmatched;
  for (const auto& [topic, hash] : mine) {
    const auto other = others.extract(topic);
    if (other.empty()) {
      unmatched.push_back(topic);
    } else if (other.mapped() != hash) {
      changed.push_back(topic);
    }
  }
  for (const auto& [topic, hash] : others) unmatched.push_back(topic);
  return changed.empty() ? unmatched : changed;
}

Reason difference(const Event& compile, const Inventory::Entry& earlier) {
  const auto changed = changed_topics(compile.notes, earlier.notes);
  const auto has = [&](const char* topic) { return std::ranges::count(changed, topic) > 0; };
  const Topics now = topics_in(compile.notes);
  const Topics before = topics_in(earlier.notes);
  if (has("cpu")) return {"other CPU", other_hardware(now, before, k_processor_topic, "processor")};
  if (has("gpu"))
    return {"other GPU", other_hardware(now, before, k_device_topic, "device or driver")};
  if (earlier.namespace_name != compile.namespace_name) {
    return {"other version", fmt::format("it is cached in {}, not in {}", earlier.namespace_name,
                                         compile.namespace_name)};
  }
  if (has("version")) {
    return {"other version", "it is cached for another Python, library or compiler"};
  }

  if (has("compiler")) {
    const auto options = changed_options(now, before);
    return {"other version", "it is cached for another compiler" +
                                 (options.empty() ? "" : ": " + first_few(options, "; "))};
  }

  std::vector<std::string> sources;
  for (const auto& topic : changed) {
    if (!topic.starts_with(k_source_topic)) continue;
    const std::string_view name = trim(std::string_view(topic).substr(k_source_topic.size()));
    sources.emplace_back(name.empty() ? "the kernel's source" : name);
  }
  if (!sources.empty()) return {"source changed", first_few(sources, ", ")};
  if (changed.empty()) return {"other key", "an entry of this label is cached under another key"};
  const auto options = changed_options(now, before);
  return {"other options", options.empty() ? "it is cached with other " + join(changed, ", ")
                                           : first_few(options, "; ")};
}

} // namespace jitstash
