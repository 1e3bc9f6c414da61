#include "pack/compression.h"

#include "util/bytes.h"

#include <zstd.h>

#include <atomic>
#include <memory>

namespace jitstash {
namespace {

constexpr int k_zstd_level = 3;
constexpr std::size_t k_smallest_to_compress = 256;
// A block of zstd takes at least 4 bytes, and holds at most 128 KiB.
constexpr std::size_t k_best_ratio = 32 * k_kib;
constexpr std::size_t k_shortest_padding = 2 * k_kib;

using Compressor = std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>;
using Decompressor = std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>;

// Making a decompressor asks the processor for its features, which in a virtual machine takes
// longer than decompressing a small value. So one is kept for the next call.
constinit std::atomic<ZSTD_DCtx*> g_idle_decompressor = nullptr;

/// Returns the start and the end of the first padding, which is a long run of one byte. If there is
/// none, both are the size.
std::pair<std::size_t, std::size_t> find_padding(std::string_view bytes) {
  // Each run that is long enough holds a whole window.
  constexpr std::size_t k_window = k_shortest_padding / 2;
  for (std::size_t at = 0; at + k_window <= bytes.size(); at += k_window) {
    if (bytes.substr(at, k_window - 1) != bytes.substr(at + 1, k_window - 1)) continue;
    const std::size_t start = bytes.find_last_not_of(bytes[at], at) + 1;
    const std::size_t end = std::min(bytes.find_first_not_of(bytes[at], at), bytes.size());
    if (end - start >= k_shortest_padding) return {start, end};
  }
  return {bytes.size(), bytes.size()};
}

/// Compresses `bytes` and ends the block, or the frame. Returns false if `out` has no room.
bool add_block(ZSTD_CCtx& context, std::string_view bytes, bool is_last, ZSTD_outBuffer& out) {
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  const std::size_t unwritten =
      ZSTD_compressStream2(&context, &out, &in, is_last ? ZSTD_e_end : ZSTD_e_flush);
  return unwritten == 0 && in.pos == in.size;
}

/// Gives each padding, such as that between the sections of a binary, blocks of its own. zstd fills
/// such a block at once, but copies a run within a block eight bytes at a time.
bool add_frame(ZSTD_CCtx& context, std::string_view rest, ZSTD_outBuffer& out) {
  while (!rest.empty()) {
    const auto [start, end] = find_padding(rest);
    const std::size_t size = start > 0 ? start : end;
    if (!add_block(context, rest.substr(0, size), size == rest.size(), out)) return false;
    rest.remove_prefix(size);
  }
  return true;
}

} // namespace

std::optional<std::string> compress(std::string_view value) {
  if (value.size() < k_smallest_to_compress) return std::nullopt;
  const Compressor context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) return std::nullopt;
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, k_zstd_level);
  // Readers need the size in the frame's header.
  ZSTD_CCtx_setPledgedSrcSize(context.get(), value.size());
  std::string packed(value.size() - (value.size() / 8), '\0');
  ZSTD_outBuffer out{packed.data(), packed.size(), 0};
  if (!add_frame(*context, value, out)) return std::nullopt;
  packed.resize(out.pos);
  return packed;
}

bool may_hold(std::string_view frame, std::size_t size) {
  return size / k_best_ratio <= frame.size() &&
         ZSTD_getFrameContentSize(frame.data(), frame.size()) == size;
}

bool decompress(std::string_view frame, std::span<char> value) {
  Decompressor context(g_idle_decompressor.exchange(nullptr), ZSTD_freeDCtx);
  if (!context) context.reset(ZSTD_createDCtx());
  if (!context) return false;
  const std::size_t written =
      ZSTD_decompressDCtx(context.get(), value.data(), value.size(), frame.data(), frame.size());
  context.reset(g_idle_decompressor.exchange(context.release()));
  return written == value.size();
}

} // namespace jitstash
