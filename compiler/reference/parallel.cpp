#include "compiler/reference/parallel.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

namespace tilewright::reference {
namespace {

// Evaluation recurses through every `let`. Only the pages that are touched take memory.
constexpr size_t kStackBytes = size_t{128} << 20;

thread_local bool shares_cores = false;
thread_local bool has_deep_stack = false;

// For a count of 0, or where no thread can be started, `work` runs here.
void run_on_threads(int64_t count, std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto start = [](void* function) -> void* {
    has_deep_stack = true;
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  std::vector<pthread_t> threads;
  for (pthread_t thread; count > 0 && pthread_create(&thread, &attributes, start, &work) == 0; --count) {
    threads.push_back(thread);
  }
  pthread_attr_destroy(&attributes);
  if (threads.empty()) work();
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}

}  // namespace

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  const bool nested = shares_cores;
  const int64_t threads = nested ? 0 : std::min<int64_t>(core_count(), (count + grain - 1) / grain);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  run_on_threads(threads == 1 && has_deep_stack ? 0 : threads, [&] {
    shares_cores = nested || threads > 1;
    try {
      for (int64_t begin = next.fetch_add(grain); begin < count && !failed; begin = next.fetch_add(grain)) {
        body(begin, std::min(begin + grain, count));
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

bool has_idle_cores() { return !shares_cores && core_count() > 1; }

}  // namespace tilewright::reference
