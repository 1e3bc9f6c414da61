#pragma once

#include "cache/shelf.h"
#include "run/steward.h"

namespace jitstash {

/// The cache as a program's own process uses it, under one set of JITSTASH_* variables. With no
/// launcher on its node, it publishes and reports in the launcher's stead. It lives until the
/// process ends, and is thread-safe.
class Session {
public:
  /// The session for the variables as they are now. Fails with `invalid` for a wrong setting.
  static Result<Session*> current();

  /// Does what a launcher does after its command. It runs at exit, and may run earlier too.
  static void finish_all() noexcept;

  /// Null if there is no usable node directory.
  [[nodiscard]] Node* node() const { return m_node.get(); }
  [[nodiscard]] const Stage* stage() const { return m_steward ? &m_steward->stage() : nullptr; }
  /// Null if nothing is cached.
  Shelf* shelf(std::string_view space);

  /// To be called after a put, so that a long run publishes once it goes quiet.
  void watch_for_quiet();

private:
  explicit Session(Context context);

  void publish_when_quiet();

  std::unique_ptr<Node> m_node;
  std::optional<Steward> m_steward;
  std::map<std::string, std::unique_ptr<Shelf>, std::less<>> m_shelves;
  pid_t m_watched_by = 0; ///< The process whose thread does the chores.
};

} // namespace jitstash
