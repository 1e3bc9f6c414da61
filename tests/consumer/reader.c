#include <jitstash/jitstash.h>

#include <stdio.h>

int main(void) {
  jitstash_cache* cache = NULL;
  void* value = NULL;
  size_t size = 0;
  if (jitstash_open("consumer", &cache) != JITSTASH_OK ||
      jitstash_get(cache, "key", 3, &value, &size) != JITSTASH_OK) {
    return 1;
  }
  printf("%.*s\n", (int)size, (const char*)value);
  jitstash_free(value);
  jitstash_close(cache);
  return 0;
}
