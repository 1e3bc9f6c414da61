#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

namespace jitstash::test {
namespace {

constexpr uid_t k_other_user = 4242;

class TrustTest : public ClusterTest {
protected:
  TrustTest() { seed(k_sample); }

  void give_away(const fs::path& top, uid_t owner) {
    ASSERT_EQ(lchown(top.c_str(), owner, owner), 0);
    if (!fs::is_directory(top)) return;
    for (const auto& entry : fs::directory_iterator(top)) give_away(entry.path(), owner);
  }

  bool hits() { return start().find(k_sample) == k_sample; }
};

class OwnerTest : public TrustTest {
protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can give files to other users";
  }
};

TEST_F(TrustTest, APackThatOthersCanWriteIsSkippedWithAReason) {
  ASSERT_TRUE(hits());
  fs::permissions(packs().at(0), fs::perms::group_write, fs::perm_options::add);
  Process reader = start();
  EXPECT_FALSE(reader.get("a"));
  EXPECT_NE(reader.problems().at(0).find("can write it"), std::string::npos);
}

TEST_F(TrustTest, TheOpenFileDecidesNotTheListing) {
  const fs::path pack = packs().at(0);
  faults.before(FileOperation::open, ".pack", [&] { fs::permissions(pack, fs::perms::all); });
  EXPECT_FALSE(hits());
}

TEST_F(TrustTest, NoLinkWithinATierIsFollowed) {
  for (fs::path part = packs().at(0); part != tier; part = part.parent_path()) {
    fs::rename(part, temp / "elsewhere");
    fs::create_symlink(temp / "elsewhere", part);
    EXPECT_FALSE(hits()) << part;
    fs::remove(part);
    fs::rename(temp / "elsewhere", part);
  }
  fs::rename(tier, temp / "elsewhere");
  fs::create_symlink(temp / "elsewhere", tier);
  EXPECT_TRUE(hits());
}

TEST_F(TrustTest, AFifoAndUnknownFilesDoNoHarm) {
  const fs::path directory = packs().at(0).parent_path();
  ASSERT_EQ(mkfifo((directory / "fifo.pack").c_str(), 0644), 0);
  write_file(directory / ".purged_2026", "");
  write_file(tier + "/v2/0/space/later.pack", "?");
  EXPECT_TRUE(hits());
}

TEST_F(TrustTest, ANewTierIsPrivateAndWhatItHoldsIgnoresTheUmask) {
  fs::remove_all(tier);
  umask(077);
  seed(k_sample);
  EXPECT_EQ(fs::status(tier).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(packs().at(0).parent_path()).permissions(), fs::perms(0755));
  EXPECT_EQ(fs::status(packs().at(0)).permissions(), fs::perms(0644));
}

TEST_F(OwnerTest, AnotherUsersPackIsSkippedEvenInOurDirectory) {
  give_away(packs().at(0), k_other_user);
  EXPECT_FALSE(hits());
}

TEST_F(OwnerTest, ADirectoryCountsByItsOwnerNotItsName) {
  fs::rename(tier + "/v1/0", tier + "/v1/4242");
  EXPECT_TRUE(hits());
  ASSERT_EQ(chown((tier + "/v1/4242").c_str(), k_other_user, 0), 0);
  EXPECT_FALSE(hits());
}

TEST_F(OwnerTest, TheOwnerOfTheInstallIsTrustedButNeverNobody) {
  for (const uid_t owner : {k_other_user, uid_t{65534}}) {
    give_away(tier + "/v1", owner);
    Context reader = context();
    reader.trust.install_owner = owner;
    EXPECT_EQ(Process(faults, reader).get("a").has_value(), owner == k_other_user);
  }
}

TEST_F(OwnerTest, ATiersOwnerIsTrustedOnlyIfNobodyElseCouldHavePutItThere) {
  give_away(tier, k_other_user);
  EXPECT_FALSE(hits()); // It lies below the temporary directory, which all can write.

  const auto hits_with_safe_top = [&] {
    if (chroot((temp / "").c_str()) != 0) _exit(2);
    Context reader = context();
    reader.settings.tiers = {"/tier"};
    reader.settings.local_dir = "/node";
    _exit(Process(FileSystem::real(), reader).get("a") ? 0 : 1);
  };
  EXPECT_EXIT(hits_with_safe_top(), testing::ExitedWithCode(0), "");
}

TEST_F(OwnerTest, NothingIsWrittenIntoADirectoryThatAnotherUserPlanted) {
  give_away(tier + "/v1/0", k_other_user);
  seed({{"new", "entry"}});
  EXPECT_EQ(packs().size(), 1U);
}

} // namespace
} // namespace jitstash::test
