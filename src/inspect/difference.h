#pragma once

#include "inspect/inventory.h"
#include "usage/event.h"

namespace jitstash {

/// Holds one of the few reasons that the manual lists, and what it means for one compile.
using Reason = std::pair<std::string, std::string>;

/// Returns the topics whose hashes differ, or if there are none, those that only one side has.
std::vector<std::string> changed_topics(std::string_view notes, std::string_view other_notes);

/// Returns the reason for a miss, given an earlier entry of the same label.
Reason difference(const Event& compile, const Inventory::Entry& earlier);

/// Joins the first few items with `separator`, and says how many more there are.
std::string first_few(std::vector<std::string> items, std::string_view separator);

} // namespace jitstash
