// These are the faults that each kind of walk meets.

#include "fault_walk.h"

namespace jitstash::test {
namespace {

const Fault k_eio{"EIO", Fault::Kind::error, EIO};
const Fault k_estale{"ESTALE", Fault::Kind::error, ESTALE};
const Fault k_eacces{"EACCES", Fault::Kind::read_error, EACCES};
const Fault k_eloop{"ELOOP", Fault::Kind::read_error, ELOOP};
const Fault k_timeout{"ETIMEDOUT", Fault::Kind::read_error, ETIMEDOUT};
const Fault k_short_write{"ShortWrite", Fault::Kind::short_write};
const Fault k_crash{"Crash", Fault::Kind::crash};

INSTANTIATE_TEST_SUITE_P(, TierWalk,
                         testing::Values(k_eio, k_estale, k_eacces, k_eloop, k_timeout,
                                         k_short_write, k_crash,
                                         Fault{"ENOSPC", Fault::Kind::fills_up, ENOSPC},
                                         Fault{"EDQUOT", Fault::Kind::error, EDQUOT},
                                         Fault{"LostReply", Fault::Kind::lost_reply}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, ClockWalk, testing::Values(k_eio), testing::PrintToStringParamName());
// A lookup writes only on the node.
INSTANTIATE_TEST_SUITE_P(, ReaderWalk,
                         testing::Values(k_eio, k_estale, k_eacces, k_eloop, k_timeout, k_crash),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, NodeWalk,
                         testing::Values(k_eio, k_short_write, k_crash,
                                         Fault{"Full", Fault::Kind::fills_up, ENOSPC},
                                         Fault{"Deleted", Fault::Kind::deleted}),
                         testing::PrintToStringParamName());

} // namespace
} // namespace jitstash::test
