// Stores its argument, and prints what the cache holds after it has been through a MemoryCache.
#include <jitstash/cache.h>
#include <jitstash/memory_cache.h>

#include <cstdio>
#include <exception>
#include <stdexcept>

namespace {

/// Tells whether the library's exceptions belong to this program's C++ runtime.
bool catches_a_wrong_name() {
  try {
    const jitstash::Cache nameless("");
    return false;
  } catch (const std::invalid_argument&) {
    return std::uncaught_exceptions() == 0;
  }
}

} // namespace

int main(int count, char** arguments) {
  const jitstash::Cache cache("consumer");
  const jitstash::MemoryCache in_memory("consumer");
  if (count != 2 || !catches_a_wrong_name() || cache.get("other") || in_memory.get("key")) return 1;

  const std::string stored = cache.get_or_compute("key", [&] { return arguments[1]; }, "from C++");
  if (cache.get("key") != stored || !in_memory.put("key", stored)) return 2;
  if (!cache.contains("key") || cache.contains("other") || jitstash::cpu_key().empty()) return 4;
  const auto value = in_memory.get("key");
  if (!value || *value != stored || jitstash::memory_usage() == 0) return 3;
  in_memory.clear();
  std::puts(value->c_str());
}
