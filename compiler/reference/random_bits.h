// Random numbers that depend on nothing but a seed and a counter, so threads may draw them in any order.
#pragma once

#include <cstdint>

namespace tilewright::reference {

// SplitMix64's output for that counter.
constexpr uint64_t random_bits(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

class RandomStream {
 public:
  explicit RandomStream(uint64_t seed) : seed_(random_bits(seed, 0)) {}
  uint64_t bits() { return random_bits(seed_, counter_++); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(limit)); }

 private:
  uint64_t seed_;
  uint64_t counter_ = 0;
};

}  // namespace tilewright::reference
