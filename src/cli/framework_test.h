#pragma once

#include "config/declaration.h"
#include "util/time.h"

#include <functional>
#include <optional>

namespace jitstash {

/// Holds what one run of a framework's check has reported.
struct CheckRun {
  std::string version;
  std::string device;
  std::string result;
  std::optional<std::int64_t> compiles; ///< It is unset for a cache that holds no code.
  Duration took{};
  std::string error;   ///< It is empty if the check ran to its end.
  std::string warning; ///< This is the first line that jitstash printed.
  bool wrote_in_home = false;
};

struct FrameworkVerdict {
  enum class Status : std::uint8_t { passed, failed, skipped };

  std::string name;
  Status status = Status::skipped;
  std::string reason{};
  CheckRun stock{};
  CheckRun cold{};
  CheckRun warm{};
};

/// Runs a framework's check three times: without jitstash, cold, and warm on an empty node
/// directory. All that it writes lies below `directory` and `tiers`, which the caller removes.
struct FrameworkTest {
  std::string launcher;
  std::string python;
  std::string hook;
  std::string directory;
  std::string tiers;   ///< Each framework gets a tier of its own in this directory.
  Variables variables; ///< These are the caller's.
  std::vector<Declaration> declarations;
  /// This is called with the name of each run before it starts, and returns false to stop.
  std::function<bool(std::string_view run)> on_start;

  [[nodiscard]] FrameworkVerdict run(const Declaration& framework) const;

private:
  [[nodiscard]] CheckRun run_check(const Declaration& framework, std::string_view kind) const;
  [[nodiscard]] Variables variables_in(const std::string& place, bool is_stock) const;
};

} // namespace jitstash
