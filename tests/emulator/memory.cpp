#include "tests/emulator/memory.h"

#include <cstdlib>
#include <cstring>

namespace tilewright::emulator {

std::byte* GlobalMemory::allocate(size_t bytes) {
  constexpr size_t kAlignment = 256;
  // The gap keeps an access just past one allocation out of the next.
  constexpr size_t kGap = 256 * kAlignment;
  auto* memory = static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes / kAlignment * kAlignment + kGap));
  if (!memory) throw std::bad_alloc();
  std::memset(memory, 0xFF, bytes);
  ends_[reinterpret_cast<uint64_t>(memory)] = reinterpret_cast<uint64_t>(memory) + bytes;
  return memory;
}

void GlobalMemory::free(std::byte* memory) {
  ends_.erase(reinterpret_cast<uint64_t>(memory));
  recent_end_ = 0;
  std::free(memory);
}

void GlobalMemory::find(uint64_t address, uint64_t bytes) {
  const auto after = ends_.upper_bound(address);
  if (after == ends_.begin()) fault("an access to global memory is out of bounds, before all allocations");
  const auto [begin, end] = *std::prev(after);
  if (address > end || bytes > end - address) {
    fault("an access to global memory is out of bounds: {} bytes at byte {} of an allocation of {}{}", bytes,
          address - begin, end - begin,
          after == ends_.end() ? "" : fmt::format(", or {} before the next", after->first - address));
  }
  recent_begin_ = begin;
  recent_end_ = end;
}

void SharedMemory::reset(uint32_t bytes, const std::map<std::string, int>& names) {
  data_.assign(bytes, std::byte{0xFF});
  chunks_.assign(bytes / kChunkBytes + 1, {});
  names_ = &names;
}

std::byte* SharedMemory::writable(Span span, uint32_t alignment) {
  check_bounds(span, alignment);
  for_each_chunk(span, [&](const Chunk& chunk, uint16_t bytes) {
    if (((chunk.arriving | chunk.of_barrier) & bytes) != 0 || chunk.readers > 0) refuse(span, "written");
  });
  return &data_[span.offset];
}

std::byte* SharedMemory::write(Span span, uint32_t alignment, int warp) {
  std::byte* data = writable(span, alignment);
  end_write(span, warp);
  return data;
}

std::byte* SharedMemory::begin_write(Span span, uint32_t alignment) {
  std::byte* data = writable(span, alignment);
  for_each_chunk(span, [](Chunk& chunk, uint16_t bytes) { chunk.arriving |= bytes; });
  return data;
}

void SharedMemory::end_write(Span span, std::optional<int> warp) {
  for_each_chunk(span, [&](Chunk& chunk, uint16_t bytes) {
    chunk.arriving &= ~bytes;
    chunk.writer = warp.value_or(0);
    chunk.written_at = warp ? clock_ : 0;
  });
}

void SharedMemory::set_aside_for_barrier(Span span) {
  check_bounds(span, span.bytes);
  for_each_chunk(span, [](Chunk& chunk, uint16_t bytes) { chunk.of_barrier |= bytes; });
}

std::string SharedMemory::describe(uint32_t offset) const {
  const std::pair<const std::string, int>* nearest = nullptr;
  for (const auto& entry : *names_) {
    if (entry.second <= offset && (!nearest || entry.second > nearest->second)) nearest = &entry;
  }
  return fmt::format("shared byte {}{}", offset,
                     nearest ? fmt::format(" ({} + {})", nearest->first, offset - nearest->second) : "");
}

void SharedMemory::refuse_place(Span span, uint32_t alignment) const {
  if ((span.offset & (alignment - 1)) != 0)
    fault("a misaligned access to {}, which must be a multiple of {}", describe(span.offset), alignment);
  fault("an access to shared memory is out of bounds: {} bytes at byte {} of {}", span.bytes,
        static_cast<int32_t>(span.offset), data_.size());
}

void SharedMemory::refuse(Span span, const char* access) {
  for_each_chunk(span, [&](const Chunk& chunk, uint16_t bytes) {
    if ((chunk.of_barrier & bytes) != 0) fault("{} is {}, but holds an mbarrier", describe(span.offset), access);
    if ((chunk.arriving & bytes) != 0)
      fault("{} is {} before the copy into it was awaited, or after its slot was released", describe(span.offset),
            access);
  });
  fault("{} is overwritten while a wgmma or a TMA store that reads it is pending: it was released early",
        describe(span.offset));
}

void SharedMemory::refuse_unfenced(Span span, int writer) const {
  fault("{} is read by wgmma or TMA, with no fence.proxy.async since warp {} wrote it", describe(span.offset), writer);
}

}  // namespace tilewright::emulator
