#pragma once

#include "os/file_system.h"

#include <cerrno>
#include <mutex>
#include <ostream>
#include <set>

namespace jitstash::test {

/// Says what happens to one operation of a walk.
struct Fault {
  enum class Kind : std::uint8_t {
    error,       ///< It fails.
    read_error,  ///< It fails, and is one that changes nothing.
    lost_reply,  ///< It changes something, and then reports a failure.
    short_write, ///< It writes one byte.
    crash,       ///< Nothing happens from here on, and files lose half of what is not synced.
    fills_up,    ///< It writes at most one byte, and from here on there is no space.
    deleted,     ///< The directory is deleted just before it.
  };

  const char* name;
  Kind kind;
  int error = EIO;
};

inline std::ostream& operator<<(std::ostream& out, const Fault& fault) { return out << fault.name; }

/// Wraps the real file system, with one fault at a chosen step. Steps are the operations below one
/// directory that the fault can strike: a read never runs out of space.
class WalkingFileSystem : public FileSystem {
public:
  /// The result is never destroyed, since the process keeps each node directory's lock file open.
  static WalkingFileSystem& make();

  void arm(const Fault& fault, int step, std::string directory);
  /// Ends the fault. Returns the path that it struck, unless the work had too few steps.
  std::optional<std::string> disarm();

  /// Sets this node's clock apart from the one that gives files their times.
  void skew_clock(Duration ahead) { m_ahead = ahead; }

  [[nodiscard]] Time now() const override { return FileSystem::now() + m_ahead; }
  long call(FileOperation operation, const std::string& path,
            const std::function<long()>& system_call) override;

private:
  long strike(FileOperation operation, const std::string& path,
              const std::function<long()>& system_call);
  long perform(FileOperation operation, const std::string& path,
               const std::function<long()>& system_call);
  void lose_unsynced_data() const;

  Duration m_ahead{};
  std::mutex m_mutex;
  std::optional<Fault> m_fault;
  std::string m_directory;
  int m_steps_left = 0;
  std::optional<std::string> m_struck;
  std::set<ino_t> m_unsynced;
};

} // namespace jitstash::test
