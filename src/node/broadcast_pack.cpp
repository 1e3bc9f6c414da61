#include "node/broadcast_pack.h"
#include "util/quantity.h"

#include <algorithm>

namespace jitstash {
namespace {

// With no scheduler, nothing says which runs belong to the launch that made the pack.
constexpr Duration k_lifetime_without_job = std::chrono::minutes(10);
// After this, a miss looks for what others have published since.
constexpr Duration k_current_in_job = std::chrono::minutes(16);
constexpr Duration k_current_without_job = std::chrono::minutes(2);

std::string pack_of(const Job& job) { return node_path::broadcast(job) + "/entries"; }
std::string confirmation_of(const Job& job) { return node_path::broadcast(job) + "/confirmed"; }

} // namespace

BroadcastPack::BroadcastPack(Pack pack, Time current_until, bool confirmed)
    : m_pack(std::move(pack)), m_current_until(current_until), m_confirmed(confirmed) {}

std::shared_ptr<const BroadcastPack> BroadcastPack::find(const NodeDirectory& node, const Job& job,
                                                         const Run& run) {
  auto file = node.root().open_to_read(pack_of(job));
  const auto status = file.and_then([](const File& opened) { return opened.status(); });
  if (!status || (job.id.empty() && run.start > status->modified + k_lifetime_without_job)) {
    return nullptr;
  }
  auto pack = Pack::open(std::move(*file), 0);
  if (!pack) return nullptr;
  const std::string confirmation = node.read(confirmation_of(job)).value_or("");
  // A script may narrow the host file for some steps, whose nodes are then not all of the job's.
  const bool confirmed = leading_number<int>(confirmation) >= std::max(job.nodes, 1) &&
                         confirmation.ends_with('\n' + job.host_file);
  const Duration current_for = job.id.empty() ? k_current_without_job : k_current_in_job;
  const Time current_until = is_complete(*pack) ? status->modified + current_for : Time{};
  return std::make_shared<const BroadcastPack>(std::move(*pack), current_until, confirmed);
}

Result<void> BroadcastPack::adopt(const NodeDirectory& node, const Job& job,
                                  const std::string& incoming) {
  discard(node, job);
  const auto verify_and_rename = [&]() -> Result<void> {
    const Pack pack = TRY(node.root().open_to_read(incoming).and_then(
        [](File file) { return Pack::open(std::move(file), 0); }));
    if (!TRY(pack.for_each([](const Slot&, const Record&) {}))) {
      return fail(ErrorKind::damaged, "what arrived", "a checksum fails");
    }
    TRY(node.make_directories(node_path::broadcast(job)));
    return node.root().rename(incoming, pack_of(job));
  };
  auto adopted = verify_and_rename();
  if (!adopted) best_effort(node.root().remove(incoming));
  return adopted;
}

Result<void> BroadcastPack::confirm(const NodeDirectory& node, const Job& job, int nodes) {
  TRY(node.root().status(pack_of(job)));
  return node.write(confirmation_of(job), std::to_string(nodes) + '\n' + job.host_file);
}

void BroadcastPack::discard(const NodeDirectory& node, const Job& job) {
  best_effort(node.root().remove(confirmation_of(job)));
  best_effort(node.root().remove(pack_of(job)));
}

std::string BroadcastPack::identity() const {
  std::string slots;
  for (const Slot& slot : m_pack.index().slots()) {
    append_digest(slots, slot.id);
    slots += std::to_string(slot.rank);
  }
  return digest(slots).hex();
}

Clearings BroadcastPack::clearings() const {
  auto table = read_table(m_pack, k_clearings_table);
  return table ? decode_clearings(std::move(*table), m_pack.source().path()).value_or(Clearings{})
               : Clearings{};
}

std::optional<Record> BroadcastPack::read(const Digest& id) const {
  const Slot* slot = m_pack.index().find(id);
  if (slot == nullptr) return std::nullopt;
  auto record = read_record(m_pack.source(), *slot);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

} // namespace jitstash
