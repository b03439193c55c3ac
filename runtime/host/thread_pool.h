// The threads that run blocks on `host`.
#pragma once

#include <cstdint>

namespace tilewright::host {

// The processors that this process may use, or TILEWRIGHT_THREADS. The calling thread is one of them.
int thread_count();

// Starts the threads, so that the first `run_in_parallel` need not.
void start_threads();

using RangeTask = void (*)(void* context, int64_t begin, int64_t end);

// Covers [0, count) with calls of `task`, and returns when all have. A caller that finds the pool busy works alone.
void run_in_parallel(int64_t count, RangeTask task, void* context);

}  // namespace tilewright::host
