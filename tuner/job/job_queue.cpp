#include "tuner/job/job_queue.h"

#include <algorithm>

namespace tilewright::tuner {

JobQueue::JobQueue(const std::vector<const Job*>& jobs, size_t later_jobs, size_t devices)
    : later_jobs_(later_jobs), devices_(devices) {
  for (const Job* job : jobs) {
    if (waiting_.empty() || waiting_.back().jobs.front()->title() != job->title()) waiting_.emplace_back();
    waiting_.back().jobs.push_back(job);
  }
}

std::optional<JobQueue::Batch> JobQueue::take(int device) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(waiting_, [&](const Batch& next) { return !next.refused_by.contains(device); });
  if (found == waiting_.end()) return std::nullopt;
  Batch batch = std::move(*found);
  waiting_.erase(found);
  return batch;
}

bool JobQueue::hand_over(Batch batch, int refusing_device) {
  batch.refused_by.insert(refusing_device);
  if (batch.refused_by.size() == devices_) return false;
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(batch));
  return true;
}

void JobQueue::clear() {
  const std::lock_guard lock(mutex_);
  waiting_.clear();
}

size_t JobQueue::turns_left(const Batch& held) const {
  const std::lock_guard lock(mutex_);
  size_t waiting = 0;
  for (const Batch& batch : waiting_) waiting += batch.jobs.size();
  return std::max(held.jobs.size(), (held.jobs.size() + waiting + devices_ - 1) / devices_) + later_jobs_;
}

}  // namespace tilewright::tuner
