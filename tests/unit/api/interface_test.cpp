#include "run/session.h"
#include "support.h"

#include <jitstash/cache.h>
#include <jitstash/jitstash.h>

#include <cstring>

namespace jitstash::test {
namespace {

class InterfaceTest : public testing::Test {
protected:
  InterfaceTest() {
    setenv("JITSTASH_CONFIG", "/dev/null", 1);
    setenv("JITSTASH_PATH", (temp / "tier").c_str(), 1);
    setenv("JITSTASH_LOCAL_DIR", (temp / "node").c_str(), 1);
  }
  ~InterfaceTest() override {
    Session::finish_all();
    unsetenv("JITSTASH_CACHE");
  }

  TempDir temp;
};

TEST_F(InterfaceTest, AValueIsComputedOnceAndReachesAnotherNode) {
  int calls = 0;
  const auto compute = [&] { return std::to_string(++calls); };
  EXPECT_EQ(Cache("my lib/..").get_or_compute("key", compute), "1");
  Session::finish_all();
  setenv("JITSTASH_LOCAL_DIR", (temp / "other").c_str(), 1);
  EXPECT_EQ(Cache("my lib/..").get_or_compute("key", compute), "1");
}

TEST_F(InterfaceTest, AFailedComputationStoresNothingAndBlocksNobody) {
  const Cache cache("lib");
  const auto fails = []() -> std::string { throw std::range_error("no"); };
  EXPECT_THROW(cache.get_or_compute("key", fails), std::range_error);
  std::thread([&] { EXPECT_EQ(cache.get_or_compute("key", [] { return "yes"; }), "yes"); }).join();
}

TEST_F(InterfaceTest, WithCachingOffAllMisses) {
  setenv("JITSTASH_CACHE", "none", 1);
  const Cache cache("lib");
  cache.put("key", "value");
  EXPECT_FALSE(cache.get("key"));
}

TEST_F(InterfaceTest, WrongInputThrows) {
  EXPECT_THROW(Cache(""), std::invalid_argument);
  EXPECT_THROW(Cache(std::string(81, 'n')), std::invalid_argument);
  EXPECT_THROW(Cache("lib").put(std::string(k_mib + 1, 'k'), ""), std::invalid_argument);
}

TEST_F(InterfaceTest, AWrongSettingTurnsTheCacheOff) {
  setenv("JITSTASH_CACHE", "some", 1);
  const Cache cache("lib");
  EXPECT_EQ(cache.get_or_compute("key", [] { return "value"; }), "value");
  EXPECT_FALSE(cache.get("key"));
}

TEST_F(InterfaceTest, TheLongestNameAndKeyWork) {
  const Cache cache(std::string(80, '/'));
  const std::string key(k_mib, 'k');
  cache.put(key, "value", std::string(5000, 'l'));
  EXPECT_EQ(cache.get(key), "value");
}

TEST_F(InterfaceTest, TheCInterfaceReportsHitsMissesAndErrors) {
  jitstash_cache* cache = nullptr;
  EXPECT_EQ(jitstash_open(nullptr, &cache), JITSTASH_ERROR);
  EXPECT_STREQ(jitstash_last_error(), "name is NULL");
  ASSERT_EQ(jitstash_open("lib", &cache), JITSTASH_OK);

  void* value = nullptr;
  size_t size = 0;
  EXPECT_EQ(jitstash_get(cache, "a", 1, &value, &size), JITSTASH_MISS);
  EXPECT_EQ(jitstash_put(cache, "a", 1, nullptr, 0), JITSTASH_OK);
  EXPECT_EQ(jitstash_get(cache, "a", 1, &value, &size), JITSTASH_OK);
  jitstash_free(value);

  const jitstash_compute copy = [](void* text, void** result, size_t* result_size) {
    if (text == nullptr) return 7;
    *result = strdup(static_cast<char*>(text));
    *result_size = std::strlen(static_cast<char*>(text));
    return 0;
  };
  EXPECT_EQ(jitstash_get_or_compute(cache, "b", 1, copy, nullptr, &value, &size), JITSTASH_ERROR);
  EXPECT_STREQ(jitstash_last_error(), "compute returned 7");
  std::string text = "code";
  EXPECT_EQ(jitstash_get_or_compute(cache, "b", 1, copy, text.data(), &value, &size), JITSTASH_OK);
  EXPECT_EQ(std::string(static_cast<char*>(value), size), "code");
  jitstash_free(value);
  jitstash_close(cache);
}

} // namespace
} // namespace jitstash::test
