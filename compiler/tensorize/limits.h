// What tensor-core kernels need of a multiprocessor. Schedules are pruned by the same figures that size the kernel.
#pragma once

#include <algorithm>

#include "runtime/plan/element_type.h"

namespace tilewright::tensorize {

inline constexpr int kWarpsInGroup = 4;
inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWarpgroupRows = 64;
inline constexpr int kMaxTmaRank = 5;
inline constexpr int kTmaAlignmentBits = 128;
// In bytes, of a line in shared memory.
inline constexpr int kWidestSwizzle = 128;
constexpr int padded_stage(int bytes) { return (bytes + kWidestSwizzle - 1) / kWidestSwizzle * kWidestSwizzle; }
// For TMA stores, each warp fills boxes of 16 by 64 results, or more narrower ones. It usually alternates between two.
inline constexpr int kStoredBoxBytes = 16 * kWidestSwizzle;
inline constexpr int kStagingBytesPerWarp = 2 * kStoredBoxBytes;
// A product with a side this short streams the operand of its other side past the cache.
inline constexpr int kSkinnyExtent = 512;
// Under stream-K: the clusters for each tile, and the floats before a warp's sums in the workspace.
inline constexpr int kMostSharersOfTile = 8;
inline constexpr int kHandoverHeader = 32;

// A multiprocessor has four register files, and a warp lives in one of them.
constexpr int registers_for(int warps) { return std::min(512 / ((warps + 3) / 4) / 8 * 8, 255); }

// What the loading warps keep when they give the rest of their registers away. A `frugal` loader is one thread, which
// only starts copies.
constexpr int loader_registers(int warpgroups, bool is_frugal) { return warpgroups != 2 ? 32 : is_frugal ? 24 : 40; }

// For each multiplying thread.
constexpr int most_registers(int warpgroups, bool has_loader, bool is_frugal = false) {
  if (!has_loader || warpgroups == 1) return registers_for(4 * warpgroups);
  const int all = registers_for(4 * warpgroups + 4) * (warpgroups + 1);
  return (all - loader_registers(warpgroups, is_frugal)) / warpgroups / 8 * 8;
}

// Up to three, by registers and by shared memory.
constexpr int resident_blocks(int warpgroups, int registers, int shared_bytes, int loading_warps = 1) {
  int blocks = std::clamp(228 * 1024 / (shared_bytes + 1024), 1, 3);
  while (blocks > 1 && registers_for(blocks * (4 * warpgroups + loading_warps)) < registers) --blocks;
  return blocks;
}

// How much of k one instruction multiplies: 32 bytes of the type in which the operands meet.
constexpr int fragment_depth(ElementType operands) { return 256 / bits_of(operands); }

// Hopper keeps only 13 bits of fraction in a sum of 8-bit floats, so no more terms than this go into one.
inline constexpr int kLongestFp8Sum = 128;

// What multiplies. The last two take both operands through registers, whichever way their tiles lie, and have finished
// when the next instruction starts. The first is wgmma on Hopper.
enum class Engine { Fragments, WideMma, Fma };

constexpr Engine engine_of(ElementType operands, bool is_tf32, bool is_hopper) {
  if (bits_of(operands) < 32 || (is_tf32 && is_hopper)) return Engine::Fragments;
  return is_tf32 || operands == ElementType::F64 ? Engine::WideMma : Engine::Fma;
}

// A thread's sums under those two. So many neighbouring warps `fold`: they pool their rows, and share out the columns.
struct ThreadTile {
  int fold;
  int rows;
  int columns;
};

// The one with the fewest loads. The threads of an mma.sync load only half as many columns as they sum.
constexpr ThreadTile thread_tile(int fragments, int columns, bool uses_fma, bool prefers_rows = false) {
  const auto loads = [&](const ThreadTile& tile) { return tile.rows + tile.columns / (uses_fma ? 1 : 2); };
  ThreadTile best = {1, 2 * fragments, columns / 4};
  for (int fold = 2; fold <= kWarpsInGroup && columns % (32 * fold) == 0; fold *= 2) {
    const ThreadTile folded = {fold, 2 * fragments * fold, columns / 4 / fold};
    if (loads(folded) < loads(best) + (prefers_rows ? 1 : 0)) best = folded;
  }
  return best;
}

// Under Engine::Fragments, whether a tile must be converted, or turned, before tensor cores can take it.
constexpr bool passes_through_registers(ElementType tile, bool is_depth_major, ElementType operands) {
  return is_half(operands) ? !is_half(tile) : bits_of(tile) <= bits_of(operands) && !is_depth_major;
}

// Of the `depth` instructions along a tile, those whose operands are converted between two waits, for a warp with so
// many 16-row fragments.
constexpr int chunk_length(int depth, int fragments, bool overlaps) {
  return fragments > 2 || (overlaps && (depth == 4 || fragments > 1)) ? 2 : 4;
}

}  // namespace tilewright::tensorize
