// Measures the hits per second of the C++ MemoryCache with one thread and with two, beside those of
// a map under std::shared_mutex. Exits 1 if two threads give less than 1.7 times the hits of one.

#include <jitstash/memory_cache.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <memory>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <thread>
#include <unordered_map>
#include <vector>

namespace {

constexpr std::size_t k_hits = 1'000'000;
constexpr std::size_t k_value_bytes = 1000;
constexpr int k_rounds = 60;
constexpr double k_target = 1.7;

/// PlainCache is a cache that is made of the standard library alone, and never evicts.
class PlainCache {
public:
  void put(const std::string& key, std::string value) {
    const std::scoped_lock lock(m_mutex);
    m_values[key] = std::make_shared<std::string>(std::move(value));
  }

  std::shared_ptr<std::string> get(const std::string& key) const {
    const std::shared_lock lock(m_mutex);
    return m_values.at(key);
  }

private:
  mutable std::shared_mutex m_mutex;
  std::unordered_map<std::string, std::shared_ptr<std::string>> m_values;
};

/// Returns the hits per second while all threads read the same keys of the same cache.
double hits_per_second(const auto& cache, const std::vector<std::string>& keys,
                       unsigned thread_count) {
  std::latch ready(thread_count + 1);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (unsigned seed = 1; seed <= thread_count; ++seed) {
    threads.emplace_back([&, seed] {
      std::minstd_rand random(seed);
      ready.arrive_and_wait();
      for (std::size_t i = 0; i < k_hits; ++i) {
        const auto value = cache.get(keys[random() % keys.size()]);
        if (!value || value->size() != k_value_bytes) std::abort();
      }
    });
  }
  const auto start = std::chrono::steady_clock::now();
  ready.arrive_and_wait();
  threads.clear();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  return static_cast<double>(k_hits * thread_count) / took.count();
}

/// Returns how many times the hits of one thread two threads get.
double scaling(const char* title, auto&& cache, std::size_t key_count) {
  std::vector<std::string> keys;
  for (std::size_t i = 0; i < key_count; ++i) {
    cache.put(keys.emplace_back("chunk/" + std::to_string(i)), std::string(k_value_bytes, 'x'));
  }
  double one = 0;
  double two = 0;
  for (int round = 0; round < k_rounds; ++round) {
    one = std::max(one, hits_per_second(cache, keys, 1));
    two = std::max(two, hits_per_second(cache, keys, 2));
  }
  std::printf("%s, %zu keys: %.1f million hits/s, with 2 threads %.1f; %.2fx\n", title, key_count,
              one / 1e6, two / 1e6, two / one);
  return two / one;
}

bool scales(std::size_t key_count) {
  scaling("std::shared_mutex", PlainCache(), key_count);
  return scaling("MemoryCache", jitstash::MemoryCache("bench"), key_count) >= k_target;
}

} // namespace

int main() {
  jitstash::set_memory_limit(std::uint64_t{1} << 30U);
  const bool hot = scales(1);
  return scales(1000) && hot ? 0 : 1;
}
