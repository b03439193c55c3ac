// Round figures for the cost models. They rank candidates; the tuner measures.
#pragma once

#include <cmath>

#include "compiler/problem.h"

namespace tilewright::schedules {

inline constexpr int kWarpThreads = 32;
// In bytes: what a thread moves at once, what device memory gives at once, and what the L1 cache looks up at once.
inline constexpr int kWidestAccess = 16;
inline constexpr double kCacheSector = 32;
inline constexpr double kCacheLine = 128;

struct Machine {
  explicit Machine(const Target& target)
      : processors(target.processors > 0     ? target.processors
                   : target.is_host()        ? 8
                   : target.capability >= 90 ? 132
                                             : 108),
        cycles_per_microsecond(target.is_host() ? 4000 : 1930),
        bytes_per_microsecond(target.capability >= 90 ? 3.0e6 : 1.5e6),
        shared_bytes(target.capability >= 90 ? 227 * 1024 : 99 * 1024) {}

  double processors;
  double cycles_per_microsecond;
  double bytes_per_microsecond;        // From device memory.
  double bytes_per_processor = 6.0e4;  // The most that one multiprocessor takes in a microsecond.
  double cache_bytes_per_microsecond = 5.5e6;
  double memory_latency = 0.6;
  double launch = 1.0;
  double blocks_per_microsecond = 830;  // That the whole device can start.
  int shared_bytes;                     // For one block. Code for sm_80 also runs on its successors, which have less.
};

// Limits that are about equal also get in each other's way.
inline double soft_maximum(std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times) sum += (time * time) * (time * time);
  return std::sqrt(std::sqrt(sum));
}

}  // namespace tilewright::schedules
