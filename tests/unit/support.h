#pragma once

#include "cache/namespace_cache.h"
#include "sync/publish.h"

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>

namespace jitstash::test {

namespace fs = std::filesystem;
using Entries = std::map<std::string, std::string>;

inline const Entries k_sample{{"a", "first"}, {"b", "second"}};

/// Returns the value of a result that must have one.
template <class T> T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return detail::take(result);
}

std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view bytes);
/// Returns, sorted, every file below `directory` with that extension, or with any.
std::vector<fs::path> files_in(const fs::path& directory, std::string_view extension = {});
/// Returns bytes that do not compress, and that are the same for the same seed.
std::string noise(std::size_t size, unsigned seed);

class TempDir {
public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] std::string operator/(std::string_view name) const { return m_path / name; }

private:
  fs::path m_path;
};

/// Wraps the real file system, with faults for the paths below one directory.
class FaultyFileSystem : public FileSystem {
public:
  struct Plan {
    int step = -1; ///< This operation fails, counted from 0. With -1, all do.
    int error = 0;
    bool after_effect = false; ///< It takes place, and then reports the error.
    std::optional<FileOperation> only;
  };

  /// The result is never destroyed, since an abandoned task may still be inside it.
  static FaultyFileSystem& below(std::string directory);

  void fail(const Plan& plan);
  /// Runs `action` once, just before the first operation on a path with that ending.
  void before(FileOperation operation, std::string ending, std::function<void()> action);
  /// Operations block from the given one on, until resume().
  void hang(int from_step = 0);
  void resume();
  void advance_clock(Duration time) { m_offset += time.count(); }
  /// Returns the number of operations since the latest fail() or hang().
  [[nodiscard]] int steps() const { return m_steps; }
  [[nodiscard]] int count(FileOperation operation);

  [[nodiscard]] Time now() const override { return FileSystem::now() + Duration(m_offset); }
  long call(FileOperation operation, const std::string& path,
            const std::function<long()>& system_call) override;

private:
  std::string m_directory;
  std::mutex m_mutex;
  std::condition_variable m_resumed;
  Plan m_plan;
  std::optional<int> m_hang_from;
  std::map<FileOperation, int> m_counts;
  std::tuple<FileOperation, std::string, std::function<void()>> m_trap;
  std::atomic<int> m_steps = 0;
  std::atomic<std::int64_t> m_offset = 0;
};

/// Acts as one process of one run on a simulated node.
class Process {
public:
  static constexpr const char* k_namespace = "space";

  Process(FileSystem& file_system, Context context);

  std::optional<std::string> get(std::string_view key) {
    auto value = cache.get(key);
    return value ? std::optional(std::move(*value).take()) : std::nullopt;
  }
  void put(const Entries& entries, Reach reach = Reach::tiers);
  void publish(Merging merging = Merging::allowed) const { jitstash::publish(*node, merging); }
  /// Returns the keys that hit, with their values.
  Entries find(const Entries& wanted);
  /// Returns the problems recorded so far. It ends the journal.
  [[nodiscard]] std::vector<std::string> problems() const;

  std::unique_ptr<Node> node;
  NamespaceCache cache;
};

/// Provides a tier, and as many node directories as a test asks for.
class ClusterTest : public testing::Test {
protected:
  /// Describes a new run on the named node, or on a fresh one.
  Context context(const std::string& node = {});
  Process start(const std::string& node = {}) { return {faults, context(node)}; }
  /// Publishes the entries from a fresh node.
  void seed(const Entries& entries, Merging merging = Merging::allowed);
  [[nodiscard]] std::vector<fs::path> packs() const { return files_in(tier, ".pack"); }

  TempDir temp;
  std::string tier = temp / "tier";
  FaultyFileSystem& faults = FaultyFileSystem::below(tier);
};

} // namespace jitstash::test
