/* Prints what writer.cpp stored and the headers' version, and stores two entries with labels. */
#include <jitstash/jitstash.h>

#include <stdio.h>

#if JITSTASH_VERSION_NUMBER < 200
#error "These headers have no labels."
#endif

static int compute_nothing(void* context, void** value, size_t* size) {
  *value = context;
  *size = 0;
  return 0;
}

int main(void) {
  jitstash_cache* cache = NULL;
  void* value = NULL;
  size_t size = 0;
  if (jitstash_open("consumer", &cache) != JITSTASH_OK ||
      jitstash_get(cache, "key", 3, &value, &size) != JITSTASH_OK) {
    return 1;
  }
  printf("%.*s\n%s %d.%d.%d\n", (int)size, (const char*)value, JITSTASH_VERSION,
         JITSTASH_VERSION_MAJOR, JITSTASH_VERSION_MINOR, JITSTASH_VERSION_PATCH);
  jitstash_free(value);

  if (jitstash_put_with_label(cache, "a", 1, "value", 5, "put from C") != JITSTASH_OK ||
      jitstash_get_or_compute_with_label(cache, "b", 1, compute_nothing, NULL, &value, &size,
                                         "computed from C") != JITSTASH_OK) {
    return 2;
  }
  jitstash_free(value);
  jitstash_close(cache);
  return jitstash_cpu_key()[0] == 0 ? 3 : 0;
}
