#include "fault_walk.h"
#include "tier/compaction.h"

namespace jitstash::test {
namespace {

TEST_P(TierWalk, AMergeLosesNothing) {
  Keys all;
  for (int i = 0; i < 9; ++i) add_pack(tier, {*all.insert(std::to_string(i)).first});
  const auto merge = [&] {
    const auto writer = tier_at(tier)->open_writer(Process::k_namespace, {});
    if (writer) best_effort(compact(**writer, {}, disk.now(), 1h));
  };
  walk(shared, merge, [&] {
    expect_no_leftovers_after_gc(tier);
    EXPECT_EQ(held(tier), all);
  });
  EXPECT_EQ(files_in(tier).size(), 1U);
}

} // namespace
} // namespace jitstash::test
