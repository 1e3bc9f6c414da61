#pragma once

#include "pack/pack.h"

#include <span>

namespace jitstash {

using ReadErrors = std::vector<std::optional<Error>>;

/// Gives `take` the best undamaged record of each id that is `wanted`. `take` returns false to ask
/// for another record of that id. The result has, for each input, the I/O error that stopped its
/// reading, if any; only the other inputs may be deleted. Fails only if `take` does.
Result<ReadErrors> merge(std::span<const Pack> inputs,
                         const std::function<bool(const Digest&)>& wanted,
                         const std::function<Result<bool>(std::size_t input, const Record&)>& take);

/// Returns the packs to merge, as positions in `sizes`. It chooses none up to 8 packs, and past
/// that the smallest ones of similar size, so that each byte is rewritten only a few times.
std::vector<std::size_t> choose_merge(std::span<const std::uint64_t> sizes);

} // namespace jitstash
