// Device memory and shared memory, which check each access.
#pragma once

#include <array>
#include <map>

#include "tests/emulator/program.h"

namespace tilewright::emulator {

// The most that one thread moves at once, and the unit of swizzling.
inline constexpr int kChunkBytes = 16;

// Addresses are the CPU's own. New memory is all ones, which is NaN in every float type.
class GlobalMemory {
 public:
  std::byte* allocate(size_t bytes);
  void free(std::byte* memory);

  std::byte* at(uint64_t address, uint64_t bytes, uint64_t alignment) {
    if (address < recent_begin_ || address > recent_end_ || bytes > recent_end_ - address) find(address, bytes);
    if ((address & (alignment - 1)) != 0) fault("a misaligned access of {} bytes to global memory", bytes);
    return reinterpret_cast<std::byte*>(address);
  }

 private:
  void find(uint64_t address, uint64_t bytes);

  std::map<uint64_t, uint64_t> ends_;  // Of the allocations, by their starts.
  uint64_t recent_begin_ = 1;
  uint64_t recent_end_ = 0;
};

// A shared address has its block's rank in the cluster above these bits, and a block's memory starts at kSharedStart.
inline constexpr int kRankShift = 24;
inline constexpr uint32_t kSharedStart = 1024;

struct Span {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

// Where a swizzle over lines of `line_bytes` puts an offset. It depends on the address alone, and not on the tile.
inline uint32_t swizzled(uint32_t offset, uint32_t line_bytes) {
  return line_bytes == 0 ? offset : offset ^ ((offset >> 3) & (line_bytes - kChunkBytes));
}

// Asynchronous operations move their data at once. Until the program has awaited them, any access that could tell is a
// fault, so they behave as if they ended at the last moment.
class SharedMemory {
 public:
  // Fills it with NaN.
  void reset(uint32_t bytes, const std::map<std::string, int>& names);

  // By a thread.
  const std::byte* read(Span span, uint32_t alignment) {
    check_bounds(span, alignment);
    for_each_chunk(span, [&](const Chunk& chunk, uint16_t bytes) {
      if (((chunk.arriving | chunk.of_barrier) & bytes) != 0) refuse(span, "read");
    });
    return &data_[span.offset];
  }
  std::byte* write(Span span, uint32_t alignment, int warp);

  // By a copy, which `end_write` completes. For cp.async, `warp` says whose ordinary write that counts as.
  std::byte* begin_write(Span span, uint32_t alignment);
  void end_write(Span span, std::optional<int> warp = {});

  // By wgmma or TMA, in the asynchronous proxy.
  const std::byte* begin_read(Span span, uint32_t alignment, int warp) {
    const std::byte* data = read(span, alignment);
    for_each_chunk(span, [&](Chunk& chunk, uint16_t) {
      if (chunk.written_at > std::max(fenced_at_[chunk.writer], fenced_at_[warp])) refuse_unfenced(span, chunk.writer);
      ++chunk.readers;
    });
    return data;
  }
  void end_read(Span span) {
    for_each_chunk(span, [](Chunk& chunk, uint16_t) { --chunk.readers; });
  }

  void fence_proxy(int warp) { fenced_at_[warp] = clock_++; }
  void set_aside_for_barrier(Span span);
  std::string describe(uint32_t offset) const;

 private:
  struct Chunk {
    uint16_t arriving = 0;  // These two have a bit for each byte.
    uint16_t of_barrier = 0;
    uint16_t readers = 0;
    uint16_t writer = 0;      // The warp that last wrote here in the generic proxy,
    uint32_t written_at = 0;  // and when.
  };

  template <typename Visit>
  void for_each_chunk(Span span, Visit visit) {
    for (uint32_t at = span.offset, end = at + span.bytes; at < end; at = (at | (kChunkBytes - 1)) + 1) {
      const uint32_t count = std::min<uint32_t>(end - at, kChunkBytes);
      visit(chunks_[at / kChunkBytes], static_cast<uint16_t>(((1U << count) - 1) << at % kChunkBytes));
    }
  }

  void check_bounds(Span span, uint32_t alignment) const {
    if (uint64_t{span.offset} + span.bytes > data_.size() || (span.offset & (alignment - 1)) != 0)
      refuse_place(span, alignment);
  }
  std::byte* writable(Span span, uint32_t alignment);
  [[noreturn]] void refuse_place(Span span, uint32_t alignment) const;
  [[noreturn]] void refuse(Span span, const char* access);
  [[noreturn]] void refuse_unfenced(Span span, int writer) const;

  std::vector<std::byte> data_;
  std::vector<Chunk> chunks_;
  const std::map<std::string, int>* names_ = nullptr;
  uint32_t clock_ = 1;  // Counts proxy fences.
  std::array<uint32_t, 32> fenced_at_{};
};

}  // namespace tilewright::emulator
