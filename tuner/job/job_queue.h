// The jobs of one target, handed out to its devices. Thread-safe.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "tuner/job/job.h"

namespace tilewright::tuner {

class JobQueue {
 public:
  // The jobs of one problem, which differ only in their method, stay together and in order.
  struct Batch {
    std::deque<const Job*> jobs;
    std::set<int> refused_by;  // Devices.
  };

  // `later_weight` is that of the jobs that run once these have ended.
  JobQueue(const std::vector<const Job*>& jobs, double later_weight, size_t devices);

  // The first that the device has not refused.
  std::optional<Batch> take(int device);

  // Leaves the batch for another device. False where none is left to try.
  bool hand_over(Batch batch, int refusing_device);

  void clear();

  // The part of its device's remaining time that is due to the first job of `held`.
  double share_of(const Batch& held) const;

 private:
  mutable std::mutex mutex_;
  std::deque<Batch> waiting_;
  double later_weight_;
  size_t devices_;
};

}  // namespace tilewright::tuner
