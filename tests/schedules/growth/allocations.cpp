#include "tests/schedules/growth/allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> allocated = 0;

}  // namespace

void* operator new(size_t bytes) {
  allocated.fetch_add(bytes, std::memory_order_relaxed);
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tilewright::test_support {

size_t bytes_allocated_by(const std::function<void()>& work) {
  const size_t before = allocated;
  work();
  return allocated - before;
}

}  // namespace tilewright::test_support
