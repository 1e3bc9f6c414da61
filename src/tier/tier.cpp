#include "tier/tier.h"

namespace jitstash {

std::shared_ptr<const Tier> Tier::trusting_all() const {
  Trust trust = m_trust;
  trust.wider.tiers.insert(m_path);
  return with_trust(std::move(trust));
}

std::optional<Owners> Tier::admit(const PackRef& pack, const Record& record) const {
  Owners owners = record.owners();
  if (!m_trust.admits_all(owners)) {
    if (!m_trust.wider.tiers.contains(m_path)) return std::nullopt;
    owners = {owner_for_tier(m_path)};
  }
  if (pack.extra_owner != k_no_owner) owners.insert(pack.extra_owner);
  return owners;
}

bool Tier::may_hide_entries_of(const std::set<uid_t>& /*users*/, const Error& problem) const {
  return problem.kind != ErrorKind::missing;
}

Failure Tier::refuse_writing() const {
  return fail(ErrorKind::read_only, m_path, "it is not a directory");
}

Result<std::unique_ptr<const TierWriter>> Tier::open_writer(std::string_view /*namespace_name*/,
                                                            const WritePolicy& /*policy*/) const {
  return refuse_writing();
}

Result<void> Tier::try_writing(const WritePolicy& /*policy*/) const { return refuse_writing(); }

Result<std::unique_ptr<const UsageStore>> Tier::open_usage_of(uid_t /*user*/) const {
  return fail(ErrorKind::missing, m_path, "it keeps no usage records");
}

Result<std::unique_ptr<const UsageStore>>
Tier::open_own_usage(const WritePolicy& /*policy*/) const {
  return refuse_writing();
}

Duration time_to_read(std::uint64_t bytes, Duration timeout) {
  constexpr std::uint64_t k_bytes_per_timeout = 64 * k_mib;
  return static_cast<std::int64_t>(1 + (bytes / k_bytes_per_timeout)) * timeout;
}

} // namespace jitstash
