#pragma once

// This file has a mutex, and annotations that say what it guards. Clang's -Wthread-safety checks
// them in `make lint`; see https://clang.llvm.org/docs/ThreadSafetyAnalysis.html.

#include <mutex>

#ifdef __clang__
#define THREAD_ANNOTATION(...) __attribute__((__VA_ARGS__))
#else
#define THREAD_ANNOTATION(...)
#endif

/// The member may be used only while the mutex is held.
#define GUARDED_BY(mutex) THREAD_ANNOTATION(guarded_by(mutex))
/// What the member points to may be used only while the mutex is held.
#define PT_GUARDED_BY(mutex) THREAD_ANNOTATION(pt_guarded_by(mutex))
/// The caller must hold the mutex.
#define REQUIRES(...) THREAD_ANNOTATION(requires_capability(__VA_ARGS__))
/// The function returns with the mutex held.
#define ACQUIRE(...) THREAD_ANNOTATION(acquire_capability(__VA_ARGS__))
/// The function releases the mutex, which the caller holds.
#define RELEASE(...) THREAD_ANNOTATION(release_capability(__VA_ARGS__))
/// The class is a lock.
#define CAPABILITY(kind) THREAD_ANNOTATION(capability(kind))
/// The class holds a lock from its constructor to its destructor.
#define SCOPED_CAPABILITY THREAD_ANNOTATION(scoped_lockable)

namespace jitstash {

class CAPABILITY("mutex") Mutex {
public:
  void lock() ACQUIRE() { m_mutex.lock(); }
  void unlock() RELEASE() { m_mutex.unlock(); }

private:
  std::mutex m_mutex;
};

/// Holds a mutex for as long as it lives.
class SCOPED_CAPABILITY MutexLock {
public:
  explicit MutexLock(Mutex& mutex) ACQUIRE(mutex) : m_mutex(&mutex) { m_mutex->lock(); }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() RELEASE() { m_mutex->unlock(); }

private:
  Mutex* m_mutex;
};

/// Guards all state that threads of the core share. It is held across fork(), so a child never
/// inherits it locked. Hold it briefly, and never during I/O on a shared file system.
extern constinit Mutex g_process_mutex;

} // namespace jitstash
