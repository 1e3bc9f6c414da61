#pragma once

#include "node/node.h"

namespace jitstash {

/// Decides who publishes: the last of a job step's launchers to leave the node. A process with no
/// launcher on its node counts as one. Membership is a lock, so a killed process has left.
class StepMembership {
public:
  enum class Role : std::uint8_t { launcher, process };

  StepMembership(Node& node, Role role);

  /// Returns whether this process's launcher is on this node, alive, and has the same settings.
  [[nodiscard]] bool is_supervised() const;

  /// Returns true if no member of the step is left to publish. Two that leave at once may both get
  /// true.
  bool leave();

private:
  Locks* m_locks;
  Digest m_step;
  Digest m_launcher;
};

} // namespace jitstash
