#pragma once

#include <jitstash/version.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// A program with libstdc++'s old ABI has another std::string than the library, so it copies values.
#if defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI && !defined(JITSTASH_BUILDING_LIBRARY)
#define JITSTASH_OLD_STRING_ABI
#endif

namespace jitstash {

/// Byte keys and values in this process's memory. All MemoryCaches of a process and its workers
/// share one budget, JITSTASH_MEMORY_LIMIT, so storing in one can evict from another.
///
/// Any number of threads may use one, and so may a forked child. Copies refer to the same cache,
/// and its entries go with the last of them.
class __attribute__((visibility("default"))) MemoryCache {
public:
  static constexpr std::uint64_t k_no_limit = std::numeric_limits<std::uint64_t>::max();

#ifdef JITSTASH_OLD_STRING_ABI
  using Value = std::optional<std::string>;
#else
  /// The result of get(). It keeps the bytes alive, also past their eviction, and copies nothing.
  class Value {
  public:
    Value() = default;
    Value(Value&& other) noexcept { swap(other); }
    Value& operator=(Value other) noexcept {
      swap(other);
      return *this;
    }
    ~Value();

    /// False after a miss.
    explicit operator bool() const { return m_item != nullptr; }
    const std::string& operator*() const { return *m_bytes; }
    const std::string* operator->() const { return m_bytes; }

  private:
    friend class MemoryCache;

    void swap(Value& other) noexcept {
      std::swap(m_bytes, other.m_bytes);
      std::swap(m_item, other.m_item);
      std::swap(m_pin, other.m_pin);
    }

    const std::string* m_bytes = nullptr;
    void* m_item = nullptr;
    std::atomic<std::uintptr_t>* m_pin = nullptr;
  };
#endif

  struct Stats {
    std::uint64_t hits = 0;
    std::uint64_t misses = 0;
    std::uint64_t evictions = 0;
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0; ///< Keys, values and each entry's overhead.
    std::uint64_t limit = 0;
  };

  /// Opening a name again gives the same cache, with the smallest limit given. 0 turns it off.
  /// A wrong setting gives a warning, and the default budget.
  explicit MemoryCache(std::string_view name, std::uint64_t limit = k_no_limit);

#ifdef JITSTASH_OLD_STRING_ABI
  // The tag keeps these apart from the library's functions of the same names.
  [[nodiscard, gnu::abi_tag("old_string")]] Value get(std::string_view key) const {
    Value value;
    read(key, [&](std::string_view found) { value.emplace(found); });
    return value;
  }
  [[gnu::abi_tag("old_string")]] bool put(std::string_view key, const std::string& value) const {
    return put_copy(key, value);
  }
#else
  [[nodiscard]] Value get(std::string_view key) const;
  /// Replaces the key's value. One that is over the limit or over this process's share of the
  /// budget is not kept, evicts no other key, and gives false.
  bool put(std::string_view key, std::string value) const;
#endif

  /// Unlike get(), it is neither a hit nor a miss.
  [[nodiscard]] bool contains(std::string_view key) const;
  /// Whether the key was there.
  bool erase(std::string_view key) const;
  void clear() const;
  /// Raises or lowers the limit, and keeps what fits.
  void resize(std::uint64_t limit) const;

  [[nodiscard]] Stats stats() const;

private:
  void read(std::string_view key, const std::function<void(std::string_view)>& receive) const;
  bool put_copy(std::string_view key, std::string_view value) const;

  struct Impl;
  std::shared_ptr<Impl> m_impl;
};

/// Sets the budget of this process and its workers, and evicts what no longer fits.
[[gnu::visibility("default")]] void set_memory_limit(std::uint64_t bytes);
[[nodiscard, gnu::visibility("default")]] std::uint64_t memory_limit();
/// The bytes in this process's MemoryCaches.
[[nodiscard, gnu::visibility("default")]] std::uint64_t memory_usage();

} // namespace jitstash
