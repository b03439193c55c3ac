// Times whole calls of a stored model, with its weights bound as an application would bind them.
#pragma once

#include "runtime/dispatch/operator.h"
#include "tools/cli/device_arguments.h"
#include "tuner/measure/rig.h"

namespace tilewright::cli {

class BoundModel {
 public:
  // It refers to the rig and to `tensors`.
  BoundModel(const runtime::Operator& unbound, const DeviceArguments& tensors, tuner::Rig& rig, bool overlap);

  const runtime::Choice& choice() const { return choice_; }

  // Microseconds for each of `count` calls, after one that is not timed.
  std::vector<double> time(tuner::Method method, int count);

 private:
  // What a call changes may steer the next, as the length of a cache does.
  struct Counter {
    void* tensor;
    runtime::Buffer at_first;
    size_t bytes;
  };

  void restore_counters();

  tuner::Rig& rig_;
  std::unique_ptr<runtime::Operator> op_;
  std::vector<DLTensor> arguments_;
  std::vector<Counter> counters_;
  runtime::Request request_;
  runtime::Choice choice_;
  runtime::Buffer workspace_;
  tuner::Task graph_;
};

}  // namespace tilewright::cli
