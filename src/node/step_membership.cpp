#include "node/step_membership.h"

#include <unistd.h>

namespace jitstash {
namespace {

Digest step_of(const Context& context) {
  const Job& job = context.job;
  if (!job.id.empty()) return digest_of_parts({"step", job.id, job.step});
  // With no scheduler, the ranks of one mpiexec on a node are children of one process.
  if (!job.rank.empty()) return digest_of_parts({"siblings", std::to_string(getppid())});
  return digest_of_parts({"alone", context.run.id, std::to_string(getpid())});
}

} // namespace

StepMembership::StepMembership(Node& node, Role role)
    : m_locks(&node.locks()), m_step(step_of(node.context())),
      m_launcher(digest_of_parts({"launcher", node.context().run.id})) {
  if (role == Role::launcher) m_locks->enter(m_launcher);
  if (!is_supervised()) m_locks->enter(m_step);
}

bool StepMembership::is_supervised() const { return m_locks->others_present(m_launcher); }

bool StepMembership::leave() {
  // Whoever outlives the launcher publishes for itself from here on.
  m_locks->leave(m_launcher);
  m_locks->leave(m_step);
  return !m_locks->others_present(m_step);
}

} // namespace jitstash
