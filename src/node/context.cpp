#include "node/context.h"

#include "node/node_directory.h"

#include <unistd.h>

namespace jitstash {

Context Context::of(Settings settings, Run run, const Environment& environment,
                    const Install& install) {
  Job job = Job::detect(environment);
  auto candidates = NodeDirectory::candidates(job, environment);
  Trust trust{geteuid(), install.owner, settings.trust};
  static const auto* const extra_owners = new std::shared_ptr(std::make_shared<Owners>());
  return {std::move(settings), std::move(job),        std::move(run),
          std::move(trust),    std::move(candidates), *extra_owners};
}

} // namespace jitstash
