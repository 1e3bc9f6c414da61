#pragma once

#include "node/node.h"

namespace jitstash {

enum class Merging : std::uint8_t {
  allowed,
  skipped, ///< A signal has come, so SIGKILL may be near.
};

/// Says whether entries stay pending if writing fails. After a run's last try they must not, or a
/// later program that uses no cache would touch the tier.
enum class Retry : std::uint8_t { later, never };

struct Published {
  std::size_t tier;
  Time server_time;
};

/// Writes what this user compiled on the node, and no tier holds, into the first writable tier:
/// one new pack for each namespace, or several for a backlog. It takes at most about one timeout,
/// and touches no tier if there is nothing to write. Failures become warnings. Returns the last
/// pack that it wrote.
std::optional<Published> publish(Node& node, Merging merging, Retry retry = Retry::never);

/// Says when a long run should publish without waiting for its end: on the job's first node, once
/// nothing has been compiled for 30 s, and for twice as long each time after that.
class QuietTimer {
public:
  /// is_due() is to be called this often.
  static constexpr Duration k_interval = std::chrono::seconds(2);

  bool is_due(const Node& node);

private:
  Duration m_quiet = std::chrono::seconds(30);
};

/// Returns the age at which a claim's holder must be dead. A merge or an eviction ends, one way or
/// another, within one timeout.
inline Duration claim_lifetime(const Settings& settings) { return 2 * settings.timeout; }

/// Returns whether there is time to begin further work on a tier. With less, a healthy tier would
/// be taken for a hung one.
bool has_time(const Node& node, Deadline deadline);

/// Returns whether some namespace may have entries to publish.
bool has_pending(const Node& node);

} // namespace jitstash
