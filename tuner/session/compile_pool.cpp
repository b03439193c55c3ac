#include "tuner/session/compile_pool.h"

#include <sys/resource.h>
#include <unistd.h>

#include "runtime/host/thread_pool.h"

namespace tilewright::tuner {

CompilePool::CompilePool(int threads) {
  for (int i = threads > 0 ? threads : host::thread_count(); i > 0; --i) threads_.emplace_back([this] { work(); });
}

CompilePool::~CompilePool() {
  const std::lock_guard lock(mutex_);
  is_closing_ = true;
  changed_.notify_all();
}

void CompilePool::submit(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(task));
  ++unfinished_;
  changed_.notify_all();
}

size_t CompilePool::unfinished() const {
  const std::lock_guard lock(mutex_);
  return unfinished_;
}

void CompilePool::wait_until_idle() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return unfinished_ == 0; });
}

void CompilePool::work() {
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + 5);  // Linux applies it to the thread.
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_closing_ || !queue_.empty(); });
    if (is_closing_) return;
    const std::function<void()> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    --unfinished_;
    changed_.notify_all();
  }
}

}  // namespace tilewright::tuner
