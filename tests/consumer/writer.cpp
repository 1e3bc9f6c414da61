#include <jitstash/cache.h>
#include <jitstash/memory_cache.h>

#include <cstdio>

int main() {
  const jitstash::Cache cache("consumer");
  const jitstash::MemoryCache in_memory("consumer");
  in_memory.put("key", cache.get_or_compute("key", [] { return "from C++"; }));
  const auto value = in_memory.get("key");
  return value && jitstash::memory_usage() > 0 && std::puts(value->c_str()) >= 0 ? 0 : 1;
}
