#include "tier/bundle_file.h"

#include "os/files.h"
#include "tier/posix/layout.h"

namespace jitstash {

Result<void> write_bundle(FileSystem& file_system, const std::string& path, mode_t mode,
                          const std::function<Result<bool>(BundleWriter&)>& fill) {
  const File directory =
      TRY(ensure_path(file_system.top(), parent_of(path), k_tier_directory_mode));
  const std::string name = path.substr(path.rfind('/') + 1);
  // No gc looks here, so the next attempt removes what a killed one has left.
  const std::string prefix = '.' + digest(name).hex() + '.';
  for (const auto& other : directory.list().value_or(std::vector<std::string>{})) {
    const bool is_unfinished = other.starts_with(prefix) &&
                               is_generated_name(other.substr(prefix.size()), k_unfinished_suffix);
    if (is_unfinished) best_effort(directory.remove(other));
  }
  AtomicFile unfinished = TRY(AtomicFile::create(
      directory, prefix + random_name() + std::string(k_unfinished_suffix), mode));
  BundleWriter bundle(unfinished.file());
  TRY(bundle.finish(TRY(fill(bundle))));
  TRY(unfinished.file().sync());
  return unfinished.commit(name);
}

} // namespace jitstash
