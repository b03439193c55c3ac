#include "runtime/host/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>

namespace tilewright::host {
namespace {

constexpr int kMaxThreads = 1024;
// Waking a sleeping thread takes tens of microseconds, so workers stay awake between the launches of a busy caller.
constexpr std::chrono::microseconds kSpinTime(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

struct Job {
  int64_t count;
  int64_t chunk;
  RangeTask task;
  void* context;
  std::atomic<int64_t> next = 0;

  void drain() {
    for (int64_t begin = next.fetch_add(chunk); begin < count; begin = next.fetch_add(chunk)) {
      task(context, begin, std::min(begin + chunk, count));
    }
  }
};

// A job waits only for the workers that joined it, so a sleeping or missing worker delays nothing.
class Pool {
 public:
  void start() {
    if (started_.load(std::memory_order_relaxed) || started_.exchange(true)) return;
    try {
      for (int i = 1; i < thread_count(); ++i) std::thread([this] { work(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same results.
    }
  }

  void run(Job& job) {
    if (busy_.exchange(true, std::memory_order_acquire)) return job.drain();
    start();
    job_ = &job;
    ++generation_;
    generation_.notify_all();
    job.drain();
    job_ = nullptr;
    for (int spins = 0; joined_ != 0; ++spins) spins < 1000 ? relax() : std::this_thread::yield();
    busy_.store(false, std::memory_order_release);
  }

  // A forked child has none of its parent's threads.
  void forget_threads() {
    started_ = busy_ = false;
    job_ = nullptr;
    joined_ = 0;
  }

 private:
  [[noreturn]] void work() {
    for (int seen = 0;;) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (generation_ == seen && std::chrono::steady_clock::now() < deadline) relax();
      generation_.wait(seen);
      seen = generation_;
      ++joined_;
      if (Job* job = job_) job->drain();
      --joined_;
    }
  }

  std::atomic<bool> started_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<int> generation_ = 0;
  std::atomic<int> joined_ = 0;
};

Pool& pool() {
  static constinit Pool instance;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { instance.forget_threads(); });
  return instance;
}

int choose_thread_count() {
  if (const char* text = std::getenv("TILEWRIGHT_THREADS")) {
    if (const long wanted = std::strtol(text, nullptr, 10); wanted > 0) return std::min<long>(wanted, kMaxThreads);
  }
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return std::clamp<int>(std::thread::hardware_concurrency(), 1, kMaxThreads);
}

}  // namespace

int thread_count() {
  static const int count = choose_thread_count();
  return count;
}

void start_threads() { pool().start(); }

void run_in_parallel(int64_t count, RangeTask task, void* context) {
  constexpr int64_t kChunksPerThread = 8;
  Job job{count, std::max<int64_t>(count / (thread_count() * kChunksPerThread), 1), task, context};
  pool().run(job);
}

}  // namespace tilewright::host
