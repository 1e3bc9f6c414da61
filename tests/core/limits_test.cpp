// What is over a stated limit, or claims more than it holds, is refused before it costs anything.

#include "config/settings_file.h"
#include "pack/layout.h"
#include "run/session.h"
#include "support.h"
#include "upkeep/verification.h"
#include "usage/usage_records.h"
#include "util/quantity.h"

#include <fcntl.h>
#include <jitstash/cache.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace jitstash::test {
namespace {

/// The number after `label` in a file of /proc/self.
std::uint64_t own_figure(const std::string& file, const std::string& label) {
  const std::string text = read_file("/proc/self/" + file);
  return std::stoull(text.substr(text.find(label) + label.size()));
}

template <class Number> void overwrite(std::string& bytes, std::size_t offset, Number value) {
  std::string field;
  append_number(field, value);
  bytes.replace(offset, field.size(), field);
}

/// The record with a checksum that fits whatever was done to it.
std::string resealed(std::string_view record) {
  std::string bytes;
  append_digest(bytes, digest(record.substr(sizeof(Digest))));
  return bytes.append(record.substr(sizeof(Digest)));
}

/// A record of a few bytes whose field and zstd frame both claim a value of that size.
std::string record_claiming(std::uint32_t size,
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
    // Beyond the limit, and unreadable, so that a look at it is a crash.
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

  /// A pack in the tier, with a hole between the header and `head` and the `tail`.
  File sparse_pack(std::string_view head, std::uint64_t hole, std::string_view tail) {
    const auto own = must(TierWriter::open(as_tier, Process::k_namespace, {}));
    const std::string path = own.directory().path_of(random_name().append(k_pack_suffix));
    write_file(path, layout::header().append(head));
    fs::resize_file(path, fs::file_size(path) + hole);
    File file = must(faults.top().open(path, O_RDWR | O_APPEND));
    must(file.write(tail));
    return file;
  }

  Tier as_tier{faults, tier, {geteuid(), geteuid()}};
  const Digest id = entry_id(Process::k_namespace, "key");
  std::string_view too_large;

private:
  rlimit m_uncapped{};
  std::uint64_t m_read_before = own_figure("io", "rchar:");
};

TEST_F(LimitsTest, TheCapBites) { EXPECT_EQ(map(2 * k_headroom), MAP_FAILED); }

TEST_F(LimitsTest, AKeyOrValueOverItsLimitIsRefusedUnread) {
  setenv("JITSTASH_CONFIG", "/dev/null", 1);
  setenv("JITSTASH_PATH", tier.c_str(), 1);
  setenv("JITSTASH_LOCAL_DIR", (temp / "node").c_str(), 1);
  const Cache cache("lib");
  const std::string_view long_key = too_large.substr(0, k_longest_key + 1);
  EXPECT_THROW(cache.put("key", too_large), std::invalid_argument);
  EXPECT_THROW(cache.put(long_key, ""), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(cache.get(long_key)), std::invalid_argument);
  Session::finish_all();
}

TEST_F(LimitsTest, AStoredKeyOverItsLimitIsDamage) {
  const auto parse = [](std::size_t size) {
    const std::string key(size, 'k');
    return Record::parse(Record::encode({"space", key, {}, {}, {}}, "").bytes(), "test");
  };
  EXPECT_TRUE(parse(k_longest_key));
  EXPECT_TRUE(failed_as(parse(k_longest_key + 1), ErrorKind::damaged));
}

TEST_F(LimitsTest, AValueThatClaimsMoreThanItHoldsIsDamage) {
  const auto value_of = [](std::string record) {
    return Record::parse(std::move(record), "test").and_then(&Record::value);
  };
  EXPECT_EQ(must(value_of(record_claiming(1))), "x");
  for (const std::uint32_t size : {2U, 1U << 30, (1U << 30) + 1, ~0U}) {
    EXPECT_TRUE(failed_as(value_of(record_claiming(size)), ErrorKind::damaged)) << size;
    std::string only_the_field = record_claiming(1);
    overwrite(only_the_field, 28, size);
    EXPECT_TRUE(failed_as(value_of(resealed(only_the_field)), ErrorKind::damaged)) << size;
  }
}

TEST_F(LimitsTest, TheValueThatCompressesBestIsNotTakenForAFalseClaim) {
  const std::string zeros(16 * k_mib, '\0');
  const Record record = Record::encode({"space", "key", {}, {}, {}}, zeros);
  EXPECT_LT(record.bytes().size(), k_kib);
  EXPECT_TRUE(must(record.value()) == zeros);
}

TEST_F(LimitsTest, AnIndexOverItsLimitIsNotRead) {
  std::string footer = Index().encode();
  overwrite(footer, 16, static_cast<std::uint32_t>(layout::k_most_entries + 1));
  EXPECT_TRUE(failed_as(Pack::open(sparse_pack({}, k_gib, footer)), ErrorKind::damaged));
  overwrite(footer, 16, static_cast<std::uint32_t>(layout::k_most_entries));
  EXPECT_TRUE(must(Pack::open(sparse_pack({}, 0, footer))).recovered()) << "more than the file has";
  EXPECT_FALSE(start().get("key"));
}

TEST_F(LimitsTest, ASlotOverTheLimitIsDamage) {
  const Index index({{id, layout::k_header_size, k_largest_record + 1}});
  EXPECT_TRUE(
      failed_as(Pack::open(sparse_pack({}, 2 * k_gib, index.encode())), ErrorKind::damaged));
}

TEST_F(LimitsTest, ASlotThatLeadsBeyondItsPackIsDamage) {
  const std::vector<Slot> slots{
      {id, layout::k_header_size, k_largest_record}, {id, k_gib, 100}, {id, k_unlimited, 100}};
  for (const Slot& slot : slots) sparse_pack({}, 0, Index({slot}).encode());
  EXPECT_FALSE(start().get("key"));
  Progress unseen;
  EXPECT_EQ(must(verify(as_tier, true, unseen)).damage.size(), slots.size());
  EXPECT_TRUE(packs().empty());
}

TEST_F(LimitsTest, AScanSkipsAFrameOverTheLimit) {
  const std::uint32_t size = k_largest_record + 1;
  File file = sparse_pack(layout::frame(layout::k_header_size, size), size, {});
  EXPECT_TRUE(must(Pack::open(std::move(file), k_unlimited)).index().slots().empty());
}

TEST_F(LimitsTest, ALooseEntryOverTheLimitIsAMiss) {
  Process process = start();
  process.put({{"key", "value"}});
  const auto& root = process.node->directory().root();
  fs::resize_file(files_in(root.path_of(node_path::compiled(Process::k_namespace))).at(0),
                  k_largest_record + 1);
  EXPECT_FALSE(process.get("key"));
}

TEST_F(LimitsTest, AUsageRecordOverItsLimitIsDamage) {
  write_file(temp / "large", "");
  fs::resize_file(temp / "large", Usage::k_largest + 1);
  EXPECT_TRUE(failed_as(read_usage_file(faults.top(), temp / "large"), ErrorKind::damaged));

  std::string body(sizeof(Time), '\0');
  append_number(body, ~0U); // The number of jobs.
  const Record many_jobs = Record::encode({"usage 1", {}, {}, {}, {}}, body);
  for (const auto& record : {many_jobs.bytes(), record_claiming(1U << 30, "usage 1")}) {
    EXPECT_TRUE(failed_as(Usage::decode(record, "test"), ErrorKind::damaged));
  }
}

TEST_F(LimitsTest, AnEndlessSettingsFileIsRefused) {
  EXPECT_TRUE(failed_as(read_settings_file(faults, "/dev/zero"), ErrorKind::invalid));
}

} // namespace
} // namespace jitstash::test
