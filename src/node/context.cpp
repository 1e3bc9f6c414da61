#include "node/context.h"

#include "node/node_directory.h"
#include "util/quantity.h"

#include <unistd.h>

namespace jitstash {

Context Context::of(Settings settings, Run run, const Environment& environment,
                    const Install& install) {
  Job job = Job::detect(environment);
  auto candidates = NodeDirectory::candidates(job, environment);
  const std::string owner = environment.get(Install::k_owner_variable);
  Trust trust{geteuid(), owner.empty() ? install.owner : leading_number<uid_t>(owner),
              settings.trust};
  static const auto* const extra_owners = new std::shared_ptr(std::make_shared<Owners>());
  return {std::move(settings), std::move(job),        std::move(run),
          std::move(trust),    std::move(candidates), *extra_owners};
}

} // namespace jitstash
