#pragma once

#include "node/node.h"

namespace jitstash {

/// Decides who publishes: of a job step's launchers on a node, the last one out. A process with no
/// launcher on its node stands in for one. Presence is a lock, so the killed count as gone.
class StepMembership {
public:
  enum class Role : std::uint8_t { launcher, process };

  StepMembership(Node& node, Role role);

  /// Whether this process's launcher is on this node, alive, and has the same settings.
  [[nodiscard]] bool is_supervised() const;

  /// True if nobody of the step is left to publish. Two that leave at once may both get true.
  bool leave();

private:
  Locks* m_locks;
  Digest m_step;
  Digest m_launcher;
};

} // namespace jitstash
