#pragma once

#include "pack/pack.h"
#include "pack/pack_writer.h"

#include <span>

namespace jitstash {

/// Writes each key's best undamaged record from `inputs`. Returns, for each input, whether it was
/// read without an I/O error; only those may be deleted. Fails only if writing does.
Result<std::vector<bool>> merge(std::span<const Pack> inputs, PackWriter& output);

/// Which packs to merge, as positions in `sizes`: none up to 8 packs, and past that the smallest
/// ones of similar size. Over 200 equal publishes, each byte is rewritten under three times.
std::vector<std::size_t> choose_merge(std::span<const std::uint64_t> sizes);

} // namespace jitstash
