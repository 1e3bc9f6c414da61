#pragma once

#include "usage/event.h"

#include <map>
#include <vector>

namespace jitstash {

/// Returns whether the namespace holds the bytecode of Python's modules.
inline bool holds_imports(std::string_view namespace_name) {
  return namespace_name.starts_with("imports-3.") && namespace_name.ends_with("-k1");
}

/// A program imports a thousand modules, which would hide its kernels in every count. So only its
/// first hit from each place and its first compile count, and the others add their times.
class ImportEvents {
public:
  /// Returns the events that are to be recorded now. `event` is a hit or a compile.
  std::vector<Event> add(const Event& event);
  /// Returns the sums that add() has held back.
  std::vector<Event> take();

private:
  /// Its keys are the kind, the namespace and a hit's place.
  std::map<std::tuple<Event::Kind, std::string, std::string>, Event> m_sums;
};

/// Returns the ids of the entries that an event of the kind more_hits or more_compiles sums up.
std::vector<Digest> ids_in(const Event& sum);

} // namespace jitstash
