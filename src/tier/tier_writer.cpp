#include "tier/tier_writer.h"

namespace jitstash {

WritePolicy WritePolicy::of(const Settings& settings) {
  const bool fallback = settings.tier_is_fallback;
  return {!settings.write.empty(), fallback ? TierAccess{} : settings.create, fallback};
}

Result<std::optional<StoredPack>>
TierWriter::store(const std::string& name,
                  const std::function<Result<void>(PackWriter&)>& fill) const {
  const auto sink = TRY(begin(name));
  if (!sink) return std::nullopt;
  PackWriter pack(*sink);
  TRY(fill(pack));
  Index index = TRY(pack.finish());
  PackRef ref = TRY(sink->commit());
  return StoredPack{std::move(ref), std::move(index)};
}

} // namespace jitstash
