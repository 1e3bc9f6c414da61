#include "tier/pack_ref.h"

#include "util/text.h"

#include <numeric>

namespace jitstash {

std::string PackRef::version() const {
  return digest_of_parts({path, std::to_string(size), std::to_string(to_nanoseconds(modified))})
      .hex();
}

std::string PackRef::namespace_name() const {
  const auto parts = split(path, '/');
  return parts.size() > 1 ? from_file_name(parts[1]) : "";
}

std::uint64_t total_size(std::span<const PackRef> packs) {
  return std::transform_reduce(packs.begin(), packs.end(), std::uint64_t{0}, std::plus(),
                               [](const PackRef& pack) { return pack.size; });
}

} // namespace jitstash
