#include "inspect/statistics.h"
#include "support.h"

namespace jitstash::test {
namespace {

TEST(Statistics, AFrameworkIsWhatStandsBeforeItsVersion) {
  for (const auto& [namespace_name, framework] : Entries{{"numba-0.61.2-k1", "numba"},
                                                         {"pocl-k1-0123abcd", "pocl"},
                                                         {"my-tool-k1-0123abcd", "my-tool"},
                                                         {"cupy-13.6.0-k1-0123", "cupy"},
                                                         {"jax-xla-a1b2c3d4e5f6-k1-0123", "jax"},
                                                         {"my-kernels", "my-kernels"},
                                                         {"lib-2", "lib-2"}}) {
    EXPECT_EQ(framework_of(namespace_name), framework);
  }
}

} // namespace
} // namespace jitstash::test
