#include "os/program.h"

#include "util/bytes.h"
#include "util/text.h"

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

namespace jitstash {
namespace {

constexpr std::size_t k_most_table_rows = 1024;
constexpr std::uint64_t k_longest_library_name = 256;

template <class Row>
Result<std::vector<Row>> read_table(const File& file, std::uint64_t offset, std::uint64_t count) {
  std::vector<Row> rows(std::min<std::uint64_t>(count, k_most_table_rows));
  const std::string bytes = TRY(file.read(offset, rows.size() * sizeof(Row)));
  if (!rows.empty()) std::memcpy(rows.data(), bytes.data(), bytes.size());
  return rows;
}

Result<std::vector<std::string>> needed_by(const File& file, std::uint64_t size) {
  std::vector<std::string> names;
  const Elf64_Ehdr header = TRY(read_table<Elf64_Ehdr>(file, 0, 1)).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return names;
  }
  const auto segments = TRY(read_table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum));
  const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments.end()) return names;
  const auto tags =
      TRY(read_table<Elf64_Dyn>(file, dynamic->p_offset, dynamic->p_filesz / sizeof(Elf64_Dyn)));
  const auto strings = std::ranges::find(tags, DT_STRTAB, &Elf64_Dyn::d_tag);
  if (strings == tags.end()) return names;

  // The string table is known by its address in memory.
  const auto holder = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && strings->d_un.d_ptr - segment.p_vaddr < segment.p_filesz;
  });
  if (holder == segments.end()) return names;
  for (const Elf64_Dyn& tag : tags) {
    const std::uint64_t at =
        strings->d_un.d_ptr - holder->p_vaddr + holder->p_offset + tag.d_un.d_val;
    if (tag.d_tag != DT_NEEDED || at >= size) continue;
    std::string name = TRY(file.read(at, std::min(k_longest_library_name, size - at)));
    name.resize(std::min(name.find('\0'), name.size()));
    names.push_back(name.substr(name.rfind('/') + 1));
  }
  return names;
}

} // namespace

std::vector<std::string> linked_libraries(FileSystem& file_system, const Environment& environment,
                                          const std::string& command) {
  std::vector<std::string> paths{command};
  if (command.find('/') == std::string::npos) {
    paths = split(environment.get("PATH"), ':');
    for (auto& path : paths) path.append("/").append(command);
  }
  for (const auto& path : paths) {
    const auto file = file_system.top().open_to_read(path, Links::follow);
    const FileStatus status = file ? file->status().value_or(FileStatus{}) : FileStatus{};
    if (!status.is_file() || (status.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) continue;
    return needed_by(*file, status.size).value_or(std::vector<std::string>{});
  }
  return {};
}

} // namespace jitstash
