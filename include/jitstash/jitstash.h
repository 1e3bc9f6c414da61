/* The C interface to jitstash's Cache. <jitstash/cache.h> states the guarantees. */
#ifndef JITSTASH_JITSTASH_H
#define JITSTASH_JITSTASH_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include <jitstash/version.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct jitstash_cache jitstash_cache;

typedef enum jitstash_status {
  JITSTASH_OK = 0,
  JITSTASH_MISS = 1,
  /* A wrong argument, no memory, or a failed callback. Never a fault of storage or a setting. */
  JITSTASH_ERROR = -1
} jitstash_status;

/* Returns 0 and a value from malloc(), which jitstash frees, or else anything but 0. */
typedef int (*jitstash_compute)(void* context, void** value, size_t* value_size);

/* Opens the namespace `name`. Release it with jitstash_close(). */
jitstash_status jitstash_open(const char* name, jitstash_cache** cache);
void jitstash_close(jitstash_cache* cache);

/* On JITSTASH_OK, release *value with jitstash_free(). Otherwise it is NULL. */
jitstash_status jitstash_get(const jitstash_cache* cache, const void* key, size_t key_size,
                             void** value, size_t* value_size);

jitstash_status jitstash_put(const jitstash_cache* cache, const void* key, size_t key_size,
                             const void* value, size_t value_size);

/* Like jitstash_get(), but on a miss one thread of the node calls `compute`. */
jitstash_status jitstash_get_or_compute(const jitstash_cache* cache, const void* key,
                                        size_t key_size, jitstash_compute compute, void* context,
                                        void** value, size_t* value_size);

/* These also store `label`, which `jitstash ls` and the report show. It may be NULL. */
jitstash_status jitstash_put_with_label(const jitstash_cache* cache, const void* key,
                                        size_t key_size, const void* value, size_t value_size,
                                        const char* label);
jitstash_status jitstash_get_or_compute_with_label(const jitstash_cache* cache, const void* key,
                                                   size_t key_size, jitstash_compute compute,
                                                   void* context, void** value, size_t* value_size,
                                                   const char* label);

void jitstash_free(void* value);

/* The part of a key for code that is compiled for this processor. Do not free it. */
const char* jitstash_cpu_key(void);

/* The cause of this thread's latest JITSTASH_ERROR. It is valid until the next one. */
const char* jitstash_last_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
