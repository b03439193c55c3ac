#include "tuner/job/job_queue.h"

#include <algorithm>

namespace tilewright::tuner {

JobQueue::JobQueue(const std::vector<const Job*>& jobs, double later_weight, size_t devices)
    : later_weight_(later_weight), devices_(devices) {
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

double JobQueue::share_of(const Batch& held) const {
  const auto weight_of = [](const Batch& batch) {
    double weight = 0;
    for (const Job* job : batch.jobs) weight += job->weight;
    return weight;
  };
  const std::lock_guard lock(mutex_);
  // The waiting ones go, in their order, to whichever device would be free first.
  std::vector<double> loads(devices_);
  loads[0] = weight_of(held);
  for (const Batch& batch : waiting_) *std::ranges::min_element(loads) += weight_of(batch);
  return held.jobs.front()->weight / (std::ranges::max(loads) + later_weight_);
}

}  // namespace tilewright::tuner
