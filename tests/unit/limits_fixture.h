#pragma once

// What is over a stated limit, or claims more than it holds, is refused before it costs anything.

#include "pack/layout.h"
#include "support.h"
#include "tier/open_tier.h"
#include "tier/posix/layout.h"
#include "util/quantity.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace jitstash::test {

/// Returns the number after `label` in a file of /proc/self.
inline std::uint64_t own_figure(const std::string& file, const std::string& label) {
  const std::string text = read_file("/proc/self/" + file);
  return std::stoull(text.substr(text.find(label) + label.size()));
}

template <class Number> void overwrite(std::string& bytes, std::size_t offset, Number value) {
  std::string field;
  append_number(field, value);
  bytes.replace(offset, field.size(), field);
}

/// Returns the record with a checksum that fits whatever was done to it.
inline std::string resealed(std::string_view record) {
  std::string bytes;
  append_digest(bytes, digest(record.substr(sizeof(Digest))));
  return bytes.append(record.substr(sizeof(Digest)));
}

/// Returns a record of a few bytes whose field and zstd frame both claim a value of that size.
inline std::string record_claiming(std::uint32_t size,
                                   std::string_view namespace_name = Process::k_namespace) {
  std::string frame = "\x28\xb5\x2f\xfd\xa0"; // RFC 8878: one segment, with a 4-byte size.
  append_number(frame, size);
  frame.append("\x0b\x00\x00x", 4); // The last block: one "x".
  std::string record = Record::encode({namespace_name, "key", {}, {}, {}}, frame).bytes();
  overwrite(record, 16, std::uint8_t{1});
  overwrite(record, 28, size);
  return resealed(record);
}

/// A test may map 64 MiB more than it began with, and read 4 MiB. The second stands for its time.
class LimitsTest : public ClusterTest {
protected:
  static constexpr std::uint64_t k_headroom = 64 * k_mib;

  LimitsTest() {
    // This value is beyond the limit, and unreadable, so that a look at it is a crash.
    too_large = {static_cast<char*>(map(k_largest_value + 1)), k_largest_value + 1};
    getrlimit(RLIMIT_AS, &m_uncapped);
    const rlimit cap{(own_figure("status", "VmSize:") * k_kib) + k_headroom, m_uncapped.rlim_max};
    setrlimit(RLIMIT_AS, &cap);
  }

  ~LimitsTest() override {
    setrlimit(RLIMIT_AS, &m_uncapped);
    munmap(const_cast<char*>(too_large.data()), too_large.size());
    EXPECT_LT(own_figure("io", "rchar:") - m_read_before, 4 * k_mib);
  }

  static void* map(std::size_t size) {
    return mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }

  /// Makes a pack in the tier, with a hole between the header and `head` and the `tail`.
  File sparse_pack(std::string_view head, std::uint64_t hole, std::string_view tail) {
    const auto own = must(as_tier->open_writer(Process::k_namespace, {}));
    const std::string path = own->path() + "/" + random_name().append(k_pack_suffix);
    write_file(path, layout::header().append(head));
    fs::resize_file(path, fs::file_size(path) + hole);
    File file = must(faults.top().open(path, O_RDWR | O_APPEND));
    must(file.write(tail));
    return file;
  }

  std::shared_ptr<const Tier> as_tier = open_tier(tier, {geteuid(), geteuid()}, faults);
  const Digest id = entry_id(Process::k_namespace, "key");
  std::string_view too_large;

private:
  rlimit m_uncapped{};
  std::uint64_t m_read_before = own_figure("io", "rchar:");
};

} // namespace jitstash::test
