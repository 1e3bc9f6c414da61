#include "imports/import_cache.h"
#include "support.h"

#include <sys/stat.h>

#include <thread>

namespace jitstash::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

class ImportsTest : public ClusterTest {
protected:
  /// Acts as one Python process.
  struct Importer {
    Importer(FileSystem& file_system, Context context)
        : process(file_system, std::move(context)), stamps(file_system),
          copies(*process.node, stamps), imports(*process.node, process.cache, stamps, copies) {}

    Process process;
    FileStamps stamps;
    StepCopies copies;
    ImportCache imports;
  };

  void SetUp() override {
    fs::create_directories(package + "/__pycache__");
    write_file(source, "source");
    write_file(pyc, "bytecode");
    settle();
  }

  static void settle() { std::this_thread::sleep_for(2 * k_file_clock_lag); }

  Context in_step(const std::string& step) {
    Context wanted = context("node");
    wanted.job.id = "job";
    wanted.job.step = step;
    return wanted;
  }

  std::string package = temp / "package";
  std::string source = package + "/module.py";
  std::string pyc = package + "/__pycache__/module.pyc";
  FaultyFileSystem& server = FaultyFileSystem::below(package);
};

TEST_F(ImportsTest, ADirectoryIsListedOnceInEachStepAndAgainAfterAChangeOrOnRequest) {
  const auto listings_after = [&](const std::string& step, bool forgets = false) {
    Importer importer(server, in_step(step));
    if (forgets) importer.imports.forget();
    EXPECT_TRUE(importer.imports.list(package).value_or("").starts_with("__pycache__\0module.py"s));
    return server.count(FileOperation::list);
  };
  EXPECT_EQ(listings_after("0"), 1);
  EXPECT_EQ(listings_after("0"), 1);
  EXPECT_EQ(listings_after("1"), 2);
  write_file(package + "/new.py", "");
  settle();
  EXPECT_EQ(listings_after("1"), 3);
  EXPECT_EQ(listings_after("1", true), 4);
}

TEST_F(ImportsTest, AFileThatCouldChangeAgainWithinTheClocksTickIsNotServed) {
  Importer importer(server, context());
  EXPECT_EQ(importer.imports.read_source(source), "source");
  server.advance_clock(-1h);
  EXPECT_EQ(importer.imports.read_source(source), std::nullopt);
  EXPECT_FALSE(importer.imports.read_bytecode(source, pyc));
}

TEST_F(ImportsTest, AFileThatChangesWhileItIsReadIsNotKept) {
  server.before(FileOperation::read, ".pyc", [&] {
    write_file(source, "edited");
    settle();
  });
  Importer importer(server, context());
  EXPECT_FALSE(importer.imports.read_bytecode(source, pyc));
  importer.process.publish();
  EXPECT_TRUE(packs().empty());
}

TEST_F(ImportsTest, AFailureAtAnyStepGivesTheFileOrLeavesItToPython) {
  for (const std::string& place : {package, context("node").settings.local_dir}) {
    FaultyFileSystem& failing = FaultyFileSystem::below(place);
    for (int step = 0; step == 0 || failing.steps() >= step; ++step) {
      failing.fail({});
      Importer importer(failing, in_step(place + std::to_string(step)));
      failing.fail({.step = step, .error = EIO, .only = {}});
      EXPECT_EQ(importer.imports.read_source(source).value_or("source"), "source");
      EXPECT_EQ(importer.imports.read_bytecode(source, pyc).value_or(Value("bytecode")).bytes(),
                "bytecode");
    }
    EXPECT_GT(failing.steps(), 5);
  }
}

std::string big_endian(std::initializer_list<std::uint32_t> words) {
  std::string bytes;
  for (const std::uint32_t word : words) append_number(bytes, __builtin_bswap32(word));
  return bytes;
}

TEST(PublicFilesTest, AnNfs4AclCountsOnlyIfItIsWholeAndDeniesNobody) {
  const std::string allow = big_endian({0, 0, 0x21, 9}) + "EVERYONE@\0\0\0"s;
  const std::string deny_read = big_endian({1, 0, 0x01, 4}) + "1002";
  EXPECT_FALSE(nfs4_acl_denies(big_endian({1}) + allow, S_IROTH));
  EXPECT_TRUE(nfs4_acl_denies(big_endian({2}) + allow + deny_read, S_IROTH));
  EXPECT_FALSE(nfs4_acl_denies(big_endian({2}) + allow + deny_read, S_IXOTH));
  EXPECT_TRUE(nfs4_acl_denies(big_endian({2}) + allow, S_IROTH));
}

TEST(ImportEventsTest, AThousandHitsCountAsOneAndKeepTheirTimesAndIds) {
  ImportEvents events;
  std::vector<Event> recorded;
  for (std::uint64_t number = 0; number < 1000; ++number) {
    std::ranges::move(events.add({Event::Kind::hit, "imports", {}, 1ms, {}, {0, number}, "tier"}),
                      std::back_inserter(recorded));
  }
  std::ranges::move(events.take(), std::back_inserter(recorded));
  Totals totals;
  std::size_t ids = 0;
  for (const Event& event : recorded) {
    totals.add(event);
    ids += event.kind == Event::Kind::hit ? 1 : ids_in(event).size();
  }
  EXPECT_EQ(std::tuple(totals.hits, totals.saved, ids), std::tuple(1U, 1s, 1000U));
}

} // namespace
} // namespace jitstash::test
