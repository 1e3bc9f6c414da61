#include "usage/history.h"

#include "usage/usage_records.h"
#include "util/quantity.h"
#include "util/threads.h"

#include <algorithm>

namespace jitstash {

History History::read(const std::vector<std::shared_ptr<const Tier>>& tiers, bool all_users,
                      Duration timeout, Usage known) {
  std::vector<AbandonableTask<UsageRecords>> tasks;
  tasks.reserve(tiers.size());
  for (const auto& tier : tiers) {
    tasks.emplace_back(tier->path(), [tier, all_users] {
      return read_usage_records(*tier, all_users ? k_unlimited : 0);
    });
  }
  History history{std::move(known), {}};
  const Deadline deadline = deadline_in(timeout);
  for (auto& task : tasks) {
    auto records = task.await(deadline);
    if (!records) records = UsageRecords{{}, {records.error()}};
    if (!records->usage.jobs.empty()) history.used_by_jobs.merge({{}, records->usage.last_use, {}});
    history.usage.merge(records->usage);
    std::ranges::move(records->problems, std::back_inserter(history.problems));
  }
  return history;
}

} // namespace jitstash
