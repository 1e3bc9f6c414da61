#include <jitstash/cache.h>

#include <cstdio>

int main() {
  const jitstash::Cache cache("consumer");
  return std::puts(cache.get_or_compute("key", [] { return "from C++"; }).c_str()) < 0 ? 1 : 0;
}
