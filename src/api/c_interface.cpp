#include <jitstash/cache.h>
#include <jitstash/jitstash.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

struct jitstash_cache {
  jitstash::Cache cache;
};

namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

template <class Body> jitstash_status guarded(const Body& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    last_error() = error.what();
    return JITSTASH_ERROR;
  }
}

template <class T> T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw std::invalid_argument(std::string(name) + " is NULL");
  return pointer;
}

std::string_view bytes_at(const void* data, size_t size, const char* name) {
  if (size == 0) return {};
  return {static_cast<const char*>(required(data, name)), size};
}

void clear(void** value, size_t* value_size) {
  *required(value, "value") = nullptr;
  *required(value_size, "value_size") = 0;
}

jitstash_status hand_over(const std::string& bytes, void** value, size_t* value_size) {
  *value = std::malloc(bytes.size() + 1); // With the final 0, text can be used as it is.
  if (*value == nullptr) throw std::bad_alloc();
  std::memcpy(*value, bytes.c_str(), bytes.size() + 1);
  *value_size = bytes.size();
  return JITSTASH_OK;
}

std::string call_back(jitstash_compute compute, void* context) {
  void* data = nullptr;
  size_t size = 0;
  if (const int code = compute(context, &data, &size); code != 0) {
    throw std::runtime_error("compute returned " + std::to_string(code));
  }
  const std::unique_ptr<void, void (*)(void*)> owner(data, jitstash_free);
  return std::string(bytes_at(data, size, "the computed value"));
}

} // namespace

jitstash_status jitstash_open(const char* name, jitstash_cache** cache) {
  return guarded([&] {
    *required(cache, "cache") = nullptr;
    *cache = new jitstash_cache{jitstash::Cache(required(name, "name"))};
    return JITSTASH_OK;
  });
}

void jitstash_close(jitstash_cache* cache) { delete cache; }

jitstash_status jitstash_get(const jitstash_cache* cache, const void* key, size_t key_size,
                             void** value, size_t* value_size) {
  return guarded([&] {
    clear(value, value_size);
    const auto found = required(cache, "cache")->cache.get(bytes_at(key, key_size, "key"));
    return found ? hand_over(*found, value, value_size) : JITSTASH_MISS;
  });
}

jitstash_status jitstash_put(const jitstash_cache* cache, const void* key, size_t key_size,
                             const void* value, size_t value_size) {
  return guarded([&] {
    required(cache, "cache")
        ->cache.put(bytes_at(key, key_size, "key"), bytes_at(value, value_size, "value"));
    return JITSTASH_OK;
  });
}

jitstash_status jitstash_get_or_compute(const jitstash_cache* cache, const void* key,
                                        size_t key_size, jitstash_compute compute, void* context,
                                        void** value, size_t* value_size) {
  return guarded([&] {
    clear(value, value_size);
    required(compute, "compute");
    const std::string bytes =
        required(cache, "cache")->cache.get_or_compute(bytes_at(key, key_size, "key"), [&] {
          return call_back(compute, context);
        });
    return hand_over(bytes, value, value_size);
  });
}

void jitstash_free(void* value) { std::free(value); }

const char* jitstash_last_error(void) { return last_error().c_str(); }
