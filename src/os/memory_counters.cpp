#include "os/memory_counters.h"

#include "os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace jitstash {

/// A file holds this table, and then the encoded report of the processes that had it before.
struct MemoryCounters::Table {
  Row budget;
  Row others;
  std::array<Row, 510> named; ///< This is a hash table with linear probing.

  [[nodiscard]] MemoryReport report() const;
  static MemoryReport read(const File& file);
};

namespace {

constexpr int k_most_counter_files = 4096;
constexpr std::size_t k_largest_counter_file = 4 * k_mib;

/// A cache's name may be a URL, whose query or user part can hold a token.
std::string without_credentials(std::string_view name) {
  std::string kept(name.substr(0, name.find('?')));
  const std::size_t scheme = kept.rfind("://");
  const std::size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const std::size_t at = kept.rfind('@', kept.find('/', host));
  return host > 0 && at != std::string::npos && at >= host ? kept.erase(host, at + 1 - host) : kept;
}

/// Where a write can need new blocks, as with copy-on-write, a full disk would raise SIGBUS.
bool is_safe_to_map(const File& file) {
  const std::string type = file.volume().value_or(Volume{}).type;
  return type == "tmpfs" || type == "ext4" || type == "xfs";
}

Result<void> write_at(const File& file, std::size_t offset, const void* data, std::size_t size) {
  const auto written = pwrite(TRY(file.descriptor()), data, size, static_cast<off_t>(offset));
  if (std::cmp_equal(written, size)) return {};
  return fail_with_errno(written < 0 ? errno : ENOSPC, file.path());
}

void* map_private(void* address, std::size_t size) {
  void* mapped = mmap(address, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (address != nullptr ? MAP_FIXED : 0), -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  return mapped;
}

} // namespace

std::string_view MemoryCounters::Row::title() const {
  return {name.data(), strnlen(name.data(), name.size())};
}

void MemoryCounters::Row::change_limit(std::uint64_t before, std::uint64_t after) {
  constexpr std::uint64_t k_highest_summed = std::uint64_t{1} << 50U;
  before < k_highest_summed ? limits -= before : --unlimited;
  after < k_highest_summed ? limits += after : ++unlimited;
  if (after > 0) use.limit = unlimited > 0 ? MemoryUse::k_no_limit : limits;
}

MemoryReport MemoryCounters::Table::report() const {
  MemoryReport all;
  const auto add = [&](std::string_view name, const MemoryUse& use) {
    if (!use.was_used()) return;
    all.caches[std::string(name)] += use;
    all.budget += use;
  };
  for (const Row& row : named) add(row.title(), row.use);
  add(others.title(), others.use);
  all.budget.limit = budget.use.limit;
  all.budget.peak = budget.use.peak;
  return all;
}

MemoryReport MemoryCounters::Table::read(const File& file) {
  const std::uint64_t size = file.size().value_or(0);
  if (size < sizeof(Table) || size > k_largest_counter_file) return {};
  const auto bytes = file.read(0, size);
  if (!bytes) return {};
  const auto table = std::make_unique<Table>();
  std::memcpy(static_cast<void*>(table.get()), bytes->data(), sizeof(Table));
  ByteReader earlier(std::string_view(*bytes).substr(sizeof(Table)));
  return MemoryReport::decode(earlier) += table->report();
}

MemoryCounters::MemoryCounters()
    : m_table(static_cast<Table*>(map_private(nullptr, sizeof(Table)))) {
  std::string_view(MemoryReport::k_other_caches)
      .copy(m_table->others.name.data(), sizeof(Row::name));
}

MemoryCounters::~MemoryCounters() { munmap(m_table, sizeof(Table)); }

MemoryCounters::Row& MemoryCounters::budget() const { return m_table->budget; }

MemoryCounters::Row& MemoryCounters::row(std::string_view name) const {
  constexpr std::size_t k_longest = sizeof(Row::name);
  std::string kept = without_credentials(name.substr(0, name.find('\0')));
  // The end of a path tells most.
  if (kept.size() > k_longest) kept = "..." + kept.substr(kept.size() - k_longest + 3);
  if (kept.empty()) kept = "(unnamed)";
  auto& rows = m_table->named;
  const std::size_t start = std::hash<std::string>()(kept) % rows.size();
  for (std::size_t step = 0; step < rows.size(); ++step) {
    Row& row = rows[(start + step) % rows.size()];
    if (row.title().empty()) kept.copy(row.name.data(), row.name.size());
    if (row.title() == kept) return row;
  }
  return m_table->others;
}

MemoryReport MemoryCounters::report() const { return m_table->report(); }

void MemoryCounters::make_private() {
  m_file.reset();
  if (!std::exchange(m_is_mapped, false)) return;
  const auto copy = std::make_unique<Table>(*m_table);
  map_private(m_table, sizeof(Table));
  *m_table = *copy;
}

void MemoryCounters::share(const std::string& prefix) {
  if (m_file || prefix.empty()) return;
  m_prefix = prefix;
  const File top = FileSystem::real().top();
  for (int number = 0; number < k_most_counter_files; ++number) {
    const std::string path = prefix + std::to_string(number);
    best_effort(top.create(path, 0600));
    auto file = top.open(path, O_RDWR | O_NOFOLLOW);
    const auto descriptor = file.and_then([](const File& one) { return one.descriptor(); });
    if (!descriptor) return;
    // The mapping keeps this kind of lock, even if the program closes the descriptor.
    if (flock(*descriptor, LOCK_EX | LOCK_NB) == 0) return best_effort(take(std::move(*file)));
    if (errno != EWOULDBLOCK) return;
  }
}

Result<void> MemoryCounters::take(File file) {
  std::string earlier;
  Table::read(file).encode(earlier);
  TRY(write_at(file, 0, m_table, sizeof(Table)));
  TRY(write_at(file, sizeof(Table), earlier.data(), earlier.size()));
  if (is_safe_to_map(file)) {
    // A failed mmap() with MAP_FIXED could unmap the table, so the mapping is made elsewhere first.
    void* mapped =
        mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, TRY(file.descriptor()), 0);
    if (mapped == MAP_FAILED) return fail_with_errno(errno, file.path());
    m_is_mapped = mremap(mapped, sizeof(Table), sizeof(Table), MREMAP_MAYMOVE | MREMAP_FIXED,
                         m_table) != MAP_FAILED;
    if (!m_is_mapped) munmap(mapped, sizeof(Table));
  }
  m_file = std::move(file);
  return {};
}

void MemoryCounters::restart_in_child() {
  make_private();
  const auto restart = [](Row& row) {
    if (row.use.was_used()) row.use = {.limit = row.use.limit, .is_shared = row.use.is_shared};
  };
  restart(m_table->budget);
  restart(m_table->others);
  std::ranges::for_each(m_table->named, restart);
  share(std::string(m_prefix));
}

void MemoryCounters::save() const {
  if (m_file && !m_is_mapped) best_effort(write_at(*m_file, 0, m_table, sizeof(Table)));
}

MemoryReport MemoryCounters::read_all(const File& parent, const std::string& directory) {
  MemoryReport all;
  const std::string prefix = directory + '/';
  for (const auto& name : parent.list(directory).value_or(std::vector<std::string>{})) {
    const auto file = parent.open_to_read(prefix + name);
    const MemoryReport one = file ? Table::read(*file) : MemoryReport{};
    // Two files are of processes that lived at once, so what each has for itself adds up.
    for (const auto& [title, use] : one.caches) {
      const MemoryUse before = all.caches[title];
      MemoryUse& sum = all.caches[title] += use;
      if (use.is_shared != 0) continue;
      sum.peak = before.peak + use.peak;
      sum.limit = std::min(before.limit + use.limit, MemoryUse::k_no_limit);
    }
    if (!one.empty()) all.budget += one.budget;
  }
  for (auto& [title, use] : all.caches) use.peak = std::min(use.peak, all.budget.peak);
  return all;
}

} // namespace jitstash
