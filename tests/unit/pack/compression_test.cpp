#include "pack/compression.h"
#include "support.h"

#include <zstd.h>

#include <random>
#include <thread>

namespace jitstash::test {
namespace {

std::optional<std::string> decompressed(std::string_view frame, std::size_t size) {
  std::string value(size, '?');
  return decompress(frame, value) ? std::optional(value) : std::nullopt;
}

/// Returns the type of each block of a frame that has no checksum, as RFC 8878 numbers them.
std::vector<int> block_types(std::string_view frame, std::size_t header_size) {
  std::vector<int> types;
  for (ByteReader in(frame.substr(header_size)); !in.rest().empty();) {
    const std::uint32_t low = in.number<std::uint16_t>();
    const std::uint32_t header = low | (std::uint32_t{in.number<std::uint8_t>()} << 16U);
    types.push_back(static_cast<int>((header >> 1U) & 3U));
    in.bytes(types.back() == 1 ? 1 : header >> 3U);
  }
  return types;
}

TEST(Compression, PaddingBecomesABlockOfOneRepeatedByte) {
  const std::string value =
      noise(5000, 1) + std::string(3000, '\0') + noise(700, 2) + std::string(9000, 'x');
  const std::string frame = compress(value).value();
  constexpr std::size_t k_header_size = 7;
  EXPECT_EQ(block_types(frame, k_header_size), (std::vector{0, 1, 0, 1}));
  EXPECT_EQ(decompressed(frame, value.size()), value);
}

TEST(Compression, AnyMixOfPaddingIsOneFrameThatPlainZstdReads) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  for (unsigned round = 0; round < 100; ++round) {
    std::string value(round % 10 == 0 ? 300'000 : 0, 'a');
    for (auto parts = 1 + (random() % 6); parts > 0; --parts) {
      value += noise(random() % 2 * (random() % 1500), round);
      value.append(1000 + (random() % 3000), static_cast<char>(random() % 2));
    }
    value += noise(random() % 2, round);
    const std::string frame = compress(value).value();
    ASSERT_EQ(ZSTD_findFrameCompressedSize(frame.data(), frame.size()), frame.size());
    ASSERT_EQ(ZSTD_getFrameContentSize(frame.data(), frame.size()), value.size());
    std::string plain(value.size(), '?');
    ZSTD_decompress(plain.data(), plain.size(), frame.data(), frame.size());
    ASSERT_EQ(plain, value);
  }
}

TEST(Compression, AValueThatSavesUnderAnEighthStaysAsItIs) {
  EXPECT_FALSE(compress(noise(30'000, 1)));
  EXPECT_FALSE(compress(noise(30'000, 1) + std::string(3000, '\0')));
  EXPECT_FALSE(compress(std::string(3000, '\0') + noise(300'000, 1)));
}

TEST(Compression, ABadFrameDoesNotHarmTheNextCallOfAnyThread) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned i = 0; i < 4; ++i) {
    threads.emplace_back([value = noise(500, i) + std::string(5000, '.')] {
      const std::string frame = compress(value).value();
      for (std::size_t cut = 1; cut < 100; ++cut) {
        EXPECT_FALSE(decompressed(frame.substr(0, frame.size() - cut), value.size()));
        EXPECT_FALSE(decompressed(frame, value.size() + cut));
        EXPECT_EQ(decompressed(frame, value.size()), value);
      }
    });
  }
}

} // namespace
} // namespace jitstash::test
