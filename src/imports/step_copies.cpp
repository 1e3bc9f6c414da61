#include "imports/step_copies.h"

#include "util/bytes.h"

#include <fcntl.h>

namespace jitstash {
namespace {

constexpr std::size_t k_largest_copied_file = 16 * k_mib;

} // namespace

StepCopies::StepCopies(Node& node, FileStamps& stamps)
    : m_node(&node), m_stamps(&stamps), m_top(node.directory().root().file_system().top()),
      m_step(node.context().job.id_of_step()) {}

std::optional<std::string> StepCopies::read(const std::string& path) {
  return copy_of(path, [&]() -> Result<std::string> {
    return TRY(m_top.open_to_read(path, Links::follow)).read_to_end(k_largest_copied_file);
  });
}

std::optional<std::string> StepCopies::list(const std::string& directory,
                                            const std::string& subdirectory) {
  return copy_of(directory, [&]() -> Result<std::string> {
    std::string listing;
    const std::string below = directory + '/' + subdirectory;
    // The slash follows a link. With "/." NFS would not ask the server if the directory has
    // changed.
    for (const auto& name : TRY(m_top.list(directory + '/'))) {
      listing.append(name).push_back('\0');
      if (name == subdirectory) TRY(m_top.open(below, O_RDONLY | O_NONBLOCK));
    }
    return listing;
  });
}

void StepCopies::forget() { m_not_before = m_node->directory().now(); }

std::optional<std::string>
StepCopies::copy_of(const std::string& path,
                    const std::function<Result<std::string>()>& read_real) {
  const Digest id = digest_of_parts({"copy", path});
  const std::string name = node_path::within(node_path::k_copies, id.hex());
  auto stamp = m_stamps->of(path);
  if (!stamp) return std::nullopt;
  if (auto copy = load(name, *stamp)) return copy;

  std::optional<Lock> held;
  if (m_can_save) {
    held = m_node->locks().acquire(id, LockUse::transfer, deadline_in(m_node->settings().timeout));
    // The lock's last holder may have brought newer attributes from the server.
    stamp = m_stamps->of(path);
    if (!stamp) return std::nullopt;
    if (auto copy = load(name, *stamp)) return copy;
  }
  const Time taken = m_node->directory().now();
  auto content = read_real();
  if (!content) return std::nullopt;
  if (held && m_stamps->of(path) == stamp) {
    std::string fields;
    append_time(fields, taken);
    append_text(fields, m_step);
    append_text(fields, *stamp);
    fields += *content;
    std::string checked;
    append_digest(checked, digest(fields));
    m_can_save = m_node->directory().replace(name, checked + fields).has_value();
  }
  return std::move(*content);
}

std::optional<std::string> StepCopies::load(const std::string& name, const Stamp& stamp) const {
  const std::string bytes = m_node->directory().read(name).value_or("");
  ByteReader in(bytes);
  const Digest checksum = in.digest();
  if (!in.ok() || checksum != digest(in.rest())) return std::nullopt;
  const Time taken = in.time();
  const bool is_of_step = in.text() == m_step && !m_step.empty();
  const bool is_current = (is_of_step || taken >= m_node->context().run.start) &&
                          taken >= m_not_before.load() && taken <= m_node->directory().now();
  if (!is_current || in.text() != stamp) return std::nullopt;
  return std::string(in.rest());
}

} // namespace jitstash
