// The generator behind `random`: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include <array>
#include <cstdint>

namespace tilewright::ir {

// A `Word` has the arithmetic of uint32_t. `multiply` gives the high and the low word of its product with a constant.
template <typename Word, typename Multiply>
std::array<Word, 4> philox(std::array<Word, 4> counter, const std::array<Word, 2>& key, Multiply multiply) {
  for (uint32_t round = 0; round < 10; ++round) {
    const auto [high0, low0] = multiply(counter[0], 0xD2511F53U);
    const auto [high2, low2] = multiply(counter[2], 0xCD9E8D57U);
    counter = {high2 ^ counter[1] ^ (key[0] + Word(round * 0x9E3779B9U)), low2,
               high0 ^ counter[3] ^ (key[1] + Word(round * 0xBB67AE85U)), low0};
  }
  return counter;
}

inline std::array<uint32_t, 4> philox(const std::array<uint32_t, 4>& counter, const std::array<uint32_t, 2>& key) {
  return philox(counter, key, [](uint32_t word, uint64_t factor) {
    return std::array{static_cast<uint32_t>(word * factor >> 32), static_cast<uint32_t>(word * factor)};
  });
}

// The seed is the key, and the counter the first two words, low word first. The result is the top of the first word.
inline constexpr int kRandomBits = 24;

inline float random_fraction(uint64_t seed, uint64_t counter) {
  const auto word = [](uint64_t pair, int which) { return static_cast<uint32_t>(pair >> 32 * which); };
  const uint32_t first = philox({word(counter, 0), word(counter, 1), 0, 0}, {word(seed, 0), word(seed, 1)})[0];
  return static_cast<float>(first >> (32 - kRandomBits)) / (1 << kRandomBits);
}

}  // namespace tilewright::ir
