#pragma once

#include "config/settings.h"
#include "usage/event.h"

#include <optional>
#include <vector>

namespace jitstash {

constexpr int k_not_warm = 123;

/// Returns why the events do not show that the cache was warm, or nothing if they do. A run that
/// was not seen, or not seen whole, is a reason only with `needs_proof`. A launcher that has
/// `filled` a directory on a noatime mount has seen the run, though it can count no hit.
std::optional<std::string> why_not_warm(const std::vector<Event>& events, bool needs_proof,
                                        bool filled, const Settings& settings);

} // namespace jitstash
