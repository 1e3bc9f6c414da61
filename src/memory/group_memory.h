#pragma once

#include "util/bytes.h"
#include "util/error.h"

#include <sys/types.h>

#include <memory>

namespace jitstash::memory {

/// Holds the file that a process shares with its workers (see os/group_file.h), and maps its start.
///
/// All zeros is a valid start, so nobody has to initialise it. One thread at a time may use it.
class GroupMemory {
public:
  /// These parts of the file are mapped. What follows them belongs to the chunks too.
  static constexpr std::size_t k_claims_at = 0;
  static constexpr std::size_t k_chunks_at = 64 * k_kib;
  static constexpr std::size_t k_mapped_size = 512 * k_kib;

  /// Opens the file of this process's worker group, or makes it.
  static Result<std::shared_ptr<GroupMemory>> join();
  /// Takes over a descriptor of such a file.
  static Result<std::shared_ptr<GroupMemory>> adopt(int descriptor);
  /// Returns memory that is shared with nobody, and has no file.
  static std::shared_ptr<GroupMemory> alone();

  GroupMemory(GroupMemory&&) = delete;
  ~GroupMemory();

  template <class Part> [[nodiscard]] Part& part(std::size_t offset) const {
    return *reinterpret_cast<Part*>(static_cast<char*>(m_address) + offset);
  }

  /// Returns -1 if there is no file. If the program has closed the descriptor, this joins the group
  /// again. Should that give another file, it takes the place of the first in the mapping.
  int descriptor();
  /// Counts how often that has happened.
  [[nodiscard]] std::uint32_t generation() const { return m_generation; }
  [[nodiscard]] bool is_same_file(int other) const;
  /// Opens the file anew, so that it can have locks of its own. Returns -1 if that fails.
  int reopen();

  /// Gives a range its pages, without which touching it could raise SIGBUS. Returns whether it did.
  bool allocate(std::uint64_t offset, std::uint64_t size);
  /// Returns the size past which a write would raise SIGXFSZ.
  static std::uint64_t largest_size();

private:
  GroupMemory();
  [[nodiscard]] Result<void> map(int descriptor);

  void* m_address;
  int m_descriptor = -1;
  std::pair<dev_t, ino_t> m_identity;
  std::uint32_t m_generation = 0;
};

} // namespace jitstash::memory
