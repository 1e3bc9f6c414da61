#include "util/mutex.h"

#include <pthread.h>

namespace jitstash {

constinit Mutex g_process_mutex;

namespace {

void before_fork() ACQUIRE(g_process_mutex) { g_process_mutex.lock(); }
void after_fork() RELEASE(g_process_mutex) { g_process_mutex.unlock(); }

[[maybe_unused]] const int k_registered = pthread_atfork(before_fork, after_fork, after_fork);

} // namespace
} // namespace jitstash
