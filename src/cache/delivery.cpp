#include "cache/delivery.h"

namespace jitstash {
namespace {

// With no scheduler, nothing says which runs belong to the launch that made the delivery.
constexpr Duration k_lifetime_without_job = std::chrono::minutes(10);

std::string pack_of(const Job& job) { return node_path::delivery(job) + "/entries"; }
std::string confirmation_of(const Job& job) { return node_path::delivery(job) + "/confirmed"; }

} // namespace

Delivery::Delivery(Pack pack, bool confirmed) : m_pack(std::move(pack)), m_confirmed(confirmed) {}

std::shared_ptr<const Delivery> Delivery::find(const NodeDirectory& node, const Job& job,
                                               const Run& run) {
  auto file = node.root().open_to_read(pack_of(job));
  const auto status = file.and_then([](const File& opened) { return opened.status(); });
  if (!status || (job.id.empty() && run.start > status->modified + k_lifetime_without_job)) {
    return nullptr;
  }
  auto pack = Pack::open(std::move(*file));
  if (!pack || pack->recovered()) return nullptr;
  const bool confirmed = node.root().status(confirmation_of(job)).has_value();
  return std::make_shared<const Delivery>(std::move(*pack), confirmed);
}

Result<void> Delivery::receive(const NodeDirectory& node, const Job& job,
                               const std::function<Result<void>(const File&)>& fill) {
  discard(node, job);
  return node.write(pack_of(job), [&](const File& file) -> Result<void> {
    TRY(fill(file));
    const std::string& path = file.path();
    File written = TRY(node.root().open_to_read(path.substr(path.rfind('/') + 1)));
    const Pack pack = TRY(Pack::open(std::move(written)));
    if (TRY(pack.for_each([](const Slot&, const Record&) {}))) return {};
    return fail(ErrorKind::damaged, "what was received", "a checksum fails");
  });
}

Result<void> Delivery::confirm(const NodeDirectory& node, const Job& job) {
  TRY(node.root().status(pack_of(job)));
  return node.write(confirmation_of(job), "");
}

void Delivery::discard(const NodeDirectory& node, const Job& job) {
  best_effort(node.root().remove(confirmation_of(job)));
  best_effort(node.root().remove(pack_of(job)));
}

std::optional<Record> Delivery::read(const Digest& id) const {
  const Slot* slot = m_pack.index().find(id);
  if (slot == nullptr) return std::nullopt;
  auto record = read_record(m_pack.file(), *slot);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

std::vector<Digest> Delivery::ids(std::string_view space) const {
  const auto table = read(entry_id(k_tables, ids_key(space)));
  const std::string bytes = table ? table->value().value_or("") : "";
  std::vector<Digest> ids;
  for (ByteReader in(bytes); !in.rest().empty();) ids.push_back(in.digest());
  return ids;
}

} // namespace jitstash
