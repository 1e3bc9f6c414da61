#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace jitstash::test {

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<fs::path> files_in(const fs::path& directory, std::string_view extension) {
  std::vector<fs::path> files;
  if (!fs::exists(directory)) return files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file() && (extension.empty() || entry.path().extension() == extension)) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::string noise(std::size_t size, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words((size / 8) + 1);
  std::ranges::generate(words, std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), size};
}

TempDir::TempDir() {
  umask(022);
  std::string name = fs::temp_directory_path() / "jitstash-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  m_path = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(m_path, ignored);
}

FaultyFileSystem& FaultyFileSystem::below(std::string directory) {
  static auto* const all = new std::vector<FaultyFileSystem*>;
  FaultyFileSystem& instance = *all->emplace_back(new FaultyFileSystem);
  instance.m_directory = std::move(directory);
  return instance;
}

void FaultyFileSystem::fail(const Plan& plan) {
  const std::scoped_lock lock(m_mutex);
  m_plan = plan;
  m_steps = 0;
  m_counts.clear();
}

void FaultyFileSystem::before(FileOperation operation, std::string ending,
                              std::function<void()> action) {
  const std::scoped_lock lock(m_mutex);
  m_trap = {operation, std::move(ending), std::move(action)};
}

void FaultyFileSystem::hang(int from_step) {
  const std::scoped_lock lock(m_mutex);
  m_hang_from = from_step;
  m_steps = 0;
}

void FaultyFileSystem::resume() {
  const std::scoped_lock lock(m_mutex);
  m_hang_from.reset();
  m_resumed.notify_all();
}

int FaultyFileSystem::count(FileOperation operation) {
  const std::scoped_lock lock(m_mutex);
  return m_counts[operation];
}

long FaultyFileSystem::call(FileOperation operation, const std::string& path,
                            const std::function<long()>& system_call) {
  if (!path.starts_with(m_directory)) return system_call();
  std::unique_lock lock(m_mutex);
  const int step = m_steps++;
  ++m_counts[operation];
  m_resumed.wait(lock, [&] { return !m_hang_from || step < *m_hang_from; });
  const Plan plan = m_plan;
  auto& [trapped, ending, action] = m_trap;
  const auto sprung =
      trapped == operation && path.ends_with(ending) ? std::exchange(action, {}) : nullptr;
  lock.unlock();

  if (sprung) sprung();
  if (plan.error == 0 || (plan.step >= 0 && plan.step != step) ||
      plan.only.value_or(operation) != operation) {
    return system_call();
  }
  // A descriptor is gone even if closing it fails.
  if (operation == FileOperation::close ||
      (plan.after_effect && operation != FileOperation::open)) {
    system_call();
  }
  errno = plan.error;
  return -1;
}

Process::Process(FileSystem& file_system, Context context)
    : node(must(Node::open(file_system, std::move(context)))), cache(*node, k_namespace) {
  node->journal().start(node->context().run, Journal::Precision::exact);
}

void Process::put(const Entries& entries, Reach reach) {
  for (const auto& [key, value] : entries) cache.put({key, value, key}, reach);
}

Entries Process::find(const Entries& wanted) {
  Entries found;
  for (const auto& [key, ignored] : wanted) {
    if (const auto value = get(key)) found.emplace(key, *value);
  }
  return found;
}

std::vector<std::string> Process::problems() const {
  std::vector<std::string> messages;
  for (const Event& event : node->journal().close()) {
    if (event.kind == Event::Kind::problem) messages.push_back(event.detail);
  }
  return messages;
}

Context ClusterTest::context(const std::string& node) {
  Context context;
  context.settings.tiers = {tier};
  context.settings.local_dir = temp / ("node-" + (node.empty() ? random_name() : node));
  context.settings.timeout = std::chrono::seconds(60);
  context.run = Run::begin(faults.now());
  context.trust = {geteuid(), geteuid()};
  return context;
}

void ClusterTest::seed(const Entries& entries, Merging merging) {
  Process writer = start();
  writer.put(entries);
  writer.publish(merging);
}

} // namespace jitstash::test
