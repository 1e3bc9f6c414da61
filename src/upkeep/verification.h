#pragma once

#include "tier/rewrite.h"

namespace jitstash {

struct Verified {
  struct Damage {
    std::string path;
    std::string cause;
    std::size_t sound_entries = 0;
    bool is_unread = false;
    bool repaired = false;
    std::string why_not_repaired{};
  };

  std::size_t packs = 0;
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
  std::vector<Damage> damage; ///< It includes what could not be read.
  std::vector<Error> skipped; ///< No reader would use these, whatever their content.
};

/// Checks every byte of all users' packs and usage records. To `repair` is to replace the caller's
/// damaged packs by their sound entries. As with Tier, this call may block for ever.
Result<Verified> verify(FileSystem& file_system, const Tier& tier, bool repair, Progress& progress);

} // namespace jitstash
