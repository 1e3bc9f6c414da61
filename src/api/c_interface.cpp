#include "api/client.h"
#include "os/machine.h"

#include <jitstash/jitstash.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

struct jitstash_cache {
  jitstash::Client client;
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

std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

void clear(void** value, size_t* value_size) {
  *required(value, "value") = nullptr;
  *required(value_size, "value_size") = 0;
}

/// Copies the value for the caller. If there is no memory for that, it is a miss, and the value is
/// freed to make room for computing it.
bool hand_over(jitstash::Client::Answer& answer, void** value, size_t* value_size) {
  if (!answer.value) return false;
  const std::string_view bytes = *answer.value;
  auto* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) {
    answer.lookup.reset();
    return false;
  }
  copy[bytes.copy(copy, bytes.size())] = '\0'; // The terminator lets callers use text as it is.
  *value = copy;
  *value_size = bytes.size();
  return true;
}

using Allocation = std::unique_ptr<char, void (*)(void*)>;

/// Returns the computed value, with a final 0, and its size.
std::pair<Allocation, size_t> call_back(jitstash_compute compute, void* context) {
  void* data = nullptr;
  size_t size = 0;
  if (const int code = compute(context, &data, &size); code != 0) {
    throw std::runtime_error("compute returned " + std::to_string(code));
  }
  if (size > 0) required(data, "the computed value");
  Allocation longer(static_cast<char*>(std::realloc(data, size + 1)), jitstash_free);
  if (!longer) {
    std::free(data);
    throw std::bad_alloc();
  }
  longer.get()[size] = '\0';
  return {std::move(longer), size};
}

} // namespace

jitstash_status jitstash_open(const char* name, jitstash_cache** cache) {
  return guarded([&] {
    *required(cache, "cache") = nullptr;
    *cache = new jitstash_cache{jitstash::Client(required(name, "name"))};
    return JITSTASH_OK;
  });
}

void jitstash_close(jitstash_cache* cache) { delete cache; }

jitstash_status jitstash_get(const jitstash_cache* cache, const void* key, size_t key_size,
                             void** value, size_t* value_size) {
  return guarded([&] {
    clear(value, value_size);
    auto answer = required(cache, "cache")->client.get(bytes_at(key, key_size, "key"));
    return hand_over(answer, value, value_size) ? JITSTASH_OK : JITSTASH_MISS;
  });
}

jitstash_status jitstash_put(const jitstash_cache* cache, const void* key, size_t key_size,
                             const void* value, size_t value_size) {
  return jitstash_put_with_label(cache, key, key_size, value, value_size, nullptr);
}

jitstash_status jitstash_put_with_label(const jitstash_cache* cache, const void* key,
                                        size_t key_size, const void* value, size_t value_size,
                                        const char* label) {
  return guarded([&] {
    required(cache, "cache")
        ->client.put(bytes_at(key, key_size, "key"), bytes_at(value, value_size, "value"),
                     text_or_empty(label));
    return JITSTASH_OK;
  });
}

jitstash_status jitstash_get_or_compute(const jitstash_cache* cache, const void* key,
                                        size_t key_size, jitstash_compute compute, void* context,
                                        void** value, size_t* value_size) {
  return jitstash_get_or_compute_with_label(cache, key, key_size, compute, context, value,
                                            value_size, nullptr);
}

jitstash_status jitstash_get_or_compute_with_label(const jitstash_cache* cache, const void* key,
                                                   size_t key_size, jitstash_compute compute,
                                                   void* context, void** value, size_t* value_size,
                                                   const char* label) {
  return guarded([&] {
    clear(value, value_size);
    required(compute, "compute");
    const jitstash::Client& client = required(cache, "cache")->client;
    const std::string_view wanted = bytes_at(key, key_size, "key");
    auto answer = client.get_or_lock(wanted);
    if (hand_over(answer, value, value_size)) return JITSTASH_OK;
    auto [computed, size] = call_back(compute, context);
    client.put(wanted, {computed.get(), size}, text_or_empty(label), &answer);
    *value = computed.release();
    *value_size = size;
    return JITSTASH_OK;
  });
}

void jitstash_free(void* value) { std::free(value); }

const char* jitstash_cpu_key(void) { return jitstash::cpu_identity().c_str(); }

const char* jitstash_last_error(void) { return last_error().c_str(); }
