#include "config/setting_table.h"
#include "support.h"

namespace jitstash::test {
namespace {

using Paths = std::vector<std::string>;

class SettingsTest : public testing::Test {
protected:
  SettingsTest() { write_file(file, ""); }

  Result<Settings> load(const Variables& variables = {}, const Flags& flags = {}) {
    return load_settings(FileSystem::real(), {variables, "/cwd"}, {temp / "prefix", 0}, flags);
  }

  Result<Settings> load_file(std::string_view content) {
    write_file(file, content);
    return load();
  }

  static void expect_error(const Result<Settings>& result, std::string_view part) {
    ASSERT_TRUE(failed_as(result, ErrorKind::invalid)) << part;
    EXPECT_NE(result.error().message().find(part), std::string::npos) << result.error().message();
  }

  TempDir temp;
  std::string file = temp / "prefix/etc/jitstash.toml";
};

TEST_F(SettingsTest, TheDefaultTierIsInScratchOrElseOnThisMachine) {
  EXPECT_EQ(must(load({{"SCRATCH", "/s/"}})).tiers, Paths{"/s/jitstash"});
  const Settings fallback = must(load());
  EXPECT_EQ(fallback.tiers, Paths{"/var/tmp/jitstash-" + std::to_string(geteuid())});
  EXPECT_TRUE(fallback.tier_is_fallback);
}

TEST_F(SettingsTest, AFlagBeatsAVariableWhichBeatsTheFile) {
  write_file(file, "path = '/file'");
  EXPECT_EQ(must(load({{"JITSTASH_PATH", "/var"}}, {{"path", "/flag"}})).tiers, Paths{"/flag"});
  EXPECT_EQ(must(load({{"JITSTASH_PATH", "/var"}}, {{"path", ""}})).tiers, Paths{"/var"});
  EXPECT_EQ(must(load({{"JITSTASH_PATH", " "}})).tiers, Paths{"/file"});
}

TEST_F(SettingsTest, TheDefaultsThatTheHelpGivesAreTheRealOnes) {
  for (const SettingInfo& info : all_settings()) {
    if (info.form != SettingInfo::Form::word) continue;
    const Flags flags{{std::string(info.key), std::string(info.default_text)}};
    EXPECT_TRUE(must(load({}, flags)) == must(load())) << info.key;
  }
  EXPECT_FALSE(must(load({}, {{"max_size", "4 GiB"}})) == must(load()));
}

TEST_F(SettingsTest, EachModeMeansWhatItsNameSays) {
  const auto with = [&](const char* key, const char* value) {
    return must(load({}, {{key, value}}));
  };
  EXPECT_EQ(with("cache", "all").cache, CacheMode::all);
  EXPECT_EQ(with("cache", "none").cache, CacheMode::none);
  EXPECT_EQ(with("share", "read").share, ShareMode::read);
  EXPECT_EQ(with("share", "none").share, ShareMode::none);
  EXPECT_EQ(with("on_miss", "warn").on_miss, OnMiss::warn);
  EXPECT_EQ(with("on_miss", "fail").on_miss, OnMiss::fail);
}

TEST_F(SettingsTest, PathsReadAsPeopleTypeThem) {
  const Variables variables{{"JITSTASH_PATH", "\" ~/a/ ::${S}//b:./c:/d$$x:$S/b/.:\"\r"},
                            {"HOME", "/home/me"},
                            {"S", "/s"}};
  EXPECT_EQ(must(load(variables)).tiers, (Paths{"/home/me/a", "/s/b", "/cwd/c", "/d$x"}));
}

TEST_F(SettingsTest, AUserWithoutScratchKeepsTheOtherTiers) {
  const Flags flags{{"path", "/site:$SCRATCH/a:${SCRATCH}/$USER"}};
  EXPECT_EQ(must(load({{"USER", "ada"}}, flags)).tiers, Paths{"/site"});
  EXPECT_EQ(must(load({{"USER", "ada"}, {"SCRATCH", "/s"}}, flags)).tiers,
            (Paths{"/site", "/s/a", "/s/ada"}));
  EXPECT_TRUE(must(load({}, {{"path", "$SCRATCH/a"}})).tier_is_fallback);
  expect_error(load({}, {{"path", "/site:$SCRACH/a"}}), "$SCRACH is not set");
  expect_error(load({}, {{"path", "/site:$SCRATCH/$UESR"}}), "is not set");
}

TEST_F(SettingsTest, TheWrittenTierIsAlsoRead) {
  EXPECT_EQ(must(load({}, {{"path", "/a"}, {"write", "/b"}})).tiers, (Paths{"/a", "/b"}));
}

TEST_F(SettingsTest, AFileReadsAsEditorsSaveIt) {
  const Settings settings = must(load_file("\xEF\xBB\xBF# Site\r\nPath = ['/a', 'b']\r\n"
                                           "local-dir = '/l/'\r\ncache = 'ALL'\r\ntimeout = 2.5"));
  EXPECT_EQ(settings.tiers, (Paths{"/a", temp / "prefix/etc/b"}));
  EXPECT_EQ(settings.local_dir, "/l");
  EXPECT_EQ(settings.cache, CacheMode::all);
  EXPECT_EQ(settings.timeout, std::chrono::milliseconds(2500));
  EXPECT_EQ(must(load_file("timeout = 3")).timeout, std::chrono::seconds(3));
}

TEST_F(SettingsTest, AWrongValueNamesItsSourceAndTheFix) {
  expect_error(load({{"JITSTASH_CACHE", "yes"}}), "JITSTASH_CACHE: \"yes\" is not a mode; use one");
  expect_error(load({}, {{"share", "rw"}}), "--share: \"rw\"");
  expect_error(load({{"JITSTASH_PATH", "$NOPE/cache"}}), "$NOPE is not set");
  expect_error(load({{"JITSTASH_PATH", "${A"}}), "${NAME}");
  expect_error(load({{"JITSTASH_PTAH", "/a"}}), "did you mean JITSTASH_PATH?");
  expect_error(load({{"JITSTASH_CONFIG", temp / "absent"}}), "cannot read the settings file");
  for (const char* timeout : {"0", "-1", "nan", "inf", "1e99", "ten", "1,5", "5m"}) {
    expect_error(load({{"JITSTASH_TIMEOUT", timeout}}), "number of seconds");
  }
}

TEST_F(SettingsTest, AWrongFileNamesTheLine) {
  expect_error(load_file("\npath = /a"), "jitstash.toml:2");
  expect_error(load_file("timout = 3"), "did you mean \"timeout\"?");
  expect_error(load_file("[jitstash]\npath = '/a'"), "remove [jitstash]");
  expect_error(load_file("path = 3"), "text in quotes");
  expect_error(load_file("path = '/a'\nPATH = '/b'"), "set twice");
  expect_error(load_file({"p\0a\0", 4}), "UTF-8");
  expect_error(load_file(std::string(100000, '#')), "larger than the limit");
}

TEST_F(SettingsTest, AnotherProcessGetsAbsolutePathsAndItsOwnVariables) {
  const Environment here{{{"JITSTASH_PATH", "a:$S/b"}, {"S", "/here"}}, "/c$d"};
  Variables there = must(portable_settings(here, {{"cache", "none"}}));
  there["S"] = "/there";
  const Settings settings = must(load(there));
  EXPECT_EQ(settings.tiers, (Paths{"/c$d/a", "/there/b"}));
  EXPECT_EQ(settings.cache, CacheMode::none);
}

} // namespace
} // namespace jitstash::test
