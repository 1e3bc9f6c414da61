#include "os/files.h"

#include "os/accounts.h"
#include "os/environment.h"
#include "util/bytes.h"
#include "util/hash.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <unistd.h>

namespace jitstash {
namespace {

/// Returns all that a path may call this user. Compute nodes often have no account for the user.
std::vector<std::string> names_of_user() {
  const Environment start{Environment::at_start(), {}};
  std::vector names{user_name(geteuid()), std::to_string(geteuid()), start.get("USER"),
                    start.get("LOGNAME")};
  std::erase(names, "");
  return names;
}

/// Returns whether `word` stands by itself in `text`, as "ada" does in "cache-ada" and 1001 in
/// "u1001".
bool has_word(const std::string& text, const std::string& word) {
  const auto at = text.find(word);
  if (at == std::string::npos) return false;
  const std::string_view joining = word.find_first_not_of("0123456789") == std::string::npos
                                       ? "0123456789"
                                       : "0123456789abcdefghijklmnopqrstuvwxyz";
  const auto joins = [&](std::size_t i) {
    return i < text.size() && joining.find(text[i]) != std::string_view::npos;
  };
  return !joins(at - 1) && !joins(at + word.size());
}

} // namespace

std::string parent_of(std::string_view path) {
  const auto slash = path.rfind('/');
  if (slash == std::string_view::npos || path == "/") return {};
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string tidy_path(std::string_view path) {
  auto parts = split(path, '/');
  std::erase(parts, ".");
  return '/' + join(parts, "/");
}

Result<File> ensure_directory(const File& parent, const std::string& name, mode_t mode,
                              Links links) {
  auto existing = parent.directory(name, links);
  if (!failed_as(existing, ErrorKind::missing)) return existing;

  const auto made = parent.make_directory(name, mode);
  if (failed_as(made, ErrorKind::exists)) return parent.directory(name, links);
  TRY(made);
  File directory = TRY(parent.directory(name));
  TRY(directory.undo_umask(mode));
  return directory;
}

Result<File> ensure_path(const File& top, const std::string& path, mode_t mode, Parents parents) {
  auto directory = ensure_directory(top, path, mode, Links::follow);
  if (!failed_as(directory, ErrorKind::missing)) return directory;
  const auto parts = split(path, '/');
  const auto names = parents == Parents::common ? names_of_user() : std::vector<std::string>{};
  const auto is_users = [&](const std::string& part) {
    return std::ranges::any_of(names, [&](const auto& name) { return has_word(part, name); });
  };
  File above = TRY(top.directory("/"));
  for (auto part = parts.begin(); part + 1 < parts.end(); ++part) {
    const mode_t open_to = TRY(above.status()).mode & (S_IWGRP | S_IWOTH);
    const bool is_common =
        open_to != 0 && !is_users(*part) && std::any_of(part + 1, parts.end(), is_users);
    above = TRY(ensure_directory(above, *part, is_common ? S_ISVTX | 0755 | open_to : mode & 0755,
                                 Links::follow));
  }
  return ensure_directory(top, path, mode, Links::follow);
}

Result<void> write_users_file(FileSystem& file_system, const std::string& path,
                              std::string_view text) {
  const File top = file_system.top();
  const auto create = [&] { return top.open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666); };
  auto opened = create();
  if (failed_as(opened, ErrorKind::missing)) {
    TRY(ensure_path(top, parent_of(path), 0700));
    opened = create();
  }
  File file = TRY(std::move(opened));
  TRY(file.write(text));
  return file.close();
}

std::string read_system_file(FileSystem& file_system, const std::string& path) {
  const auto file = file_system.top().open_to_read(path, Links::follow);
  return file ? file->read_to_end(16 * k_mib).value_or("") : "";
}

Result<std::string> read_plain_file(const File& directory, const std::string& name,
                                    std::uint64_t limit) {
  const File file = TRY(directory.open_to_read(name));
  const FileStatus status = TRY(file.status());
  if (!status.is_file() || status.size > limit) {
    return fail(ErrorKind::damaged, file.path(), "it is too large, or no plain file");
  }
  return file.read(0, status.size);
}

Result<void> try_writing(const File& directory) {
  const std::string name = random_name() + ".tmp";
  File file = TRY(directory.create(name, 0600));
  file.keep_writes_killable();
  auto written = file.write("probe").and_then([&] { return file.close(); });
  best_effort(directory.remove(name));
  return written;
}

TreeSize measure_tree(const File& parent, const std::string& name) {
  const FileStatus status = parent.status(name).value_or(FileStatus{});
  if (!status.is_directory()) return {status.size, std::max(status.modified, status.accessed)};
  TreeSize whole{0, status.modified};
  for (const auto& child : parent.list(name).value_or(std::vector<std::string>{})) {
    const TreeSize part = measure_tree(parent, std::string(name).append("/").append(child));
    whole = {whole.bytes + part.bytes, std::max(whole.used, part.used)};
  }
  return whole;
}

void remove_tree(const File& parent, const std::string& name) {
  const auto directory = parent.directory(name);
  if (!directory) return;
  for (const auto& child : directory->list().value_or(std::vector<std::string>{})) {
    if (!directory->remove(child)) remove_tree(*directory, child);
  }
  best_effort(parent.remove_directory(name));
}

Result<AtomicFile> AtomicFile::create(const File& directory, std::string name, mode_t mode) {
  File file = TRY(directory.create(name, mode));
  return AtomicFile(directory, std::move(name), std::move(file));
}

AtomicFile::AtomicFile(const File& directory, std::string name, File file)
    : m_directory(&directory), m_name(std::move(name)), m_file(std::move(file)) {}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : m_directory(other.m_directory), m_name(std::exchange(other.m_name, {})),
      m_file(std::move(other.m_file)) {}

AtomicFile::~AtomicFile() {
  if (m_name.empty()) return;
  // NFS keeps a removed file under another name for as long as it is open.
  best_effort(m_file.close());
  best_effort(m_directory->remove(m_name));
}

Result<void> AtomicFile::commit(const std::string& name) {
  TRY(m_file.close());
  return rename_to(name);
}

Result<void> AtomicFile::commit_unsynced(const std::string& name) {
  TRY(m_file.close());
  if (!m_directory->exchange(m_name, name)) return rename_to(name);
  best_effort(m_directory->remove(std::exchange(m_name, {})));
  return {};
}

Result<void> AtomicFile::rename_to(const std::string& name) {
  auto renamed = m_directory->rename(m_name, name);
  // NFS can report a failed rename that in fact happened (rename(2), BUGS), so look first.
  const bool happened = renamed || (failed_as(m_directory->status(m_name), ErrorKind::missing) &&
                                    m_directory->status(name));
  if (!happened) return renamed;
  m_name.clear();
  return {};
}

} // namespace jitstash
