#pragma once

#include <cstdint>
#include <functional>

namespace tilewright::reference {

int core_count();

// Cuts [0, count) into pieces of `grain` and calls `body(begin, end)` for each, on all cores, or on the calling
// thread where that already shares them with others. Its threads have stacks deep enough for any operator.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

// Calls `work` on one such thread, so that the small loops within it start no more.
inline void on_deep_stack(const std::function<void()>& work) {
  parallel_for(1, 1, [&](int64_t, int64_t) { work(); });
}

// Whether a `parallel_for` from this thread would use several cores.
bool has_idle_cores();

}  // namespace tilewright::reference
