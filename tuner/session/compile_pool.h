// Threads that compile, at a lower priority than the process that measures.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tilewright::tuner {

class CompilePool {
 public:
  // 0 stands for one thread for each core.
  explicit CompilePool(int threads = 0);
  ~CompilePool();

  size_t thread_count() const { return threads_.size(); }

  // Tasks start in the order of submission, and must not throw.
  void submit(std::function<void()> task);

  size_t unfinished() const;
  void wait_until_idle() const;

 private:
  void work();

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  size_t unfinished_ = 0;
  bool is_closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace tilewright::tuner
