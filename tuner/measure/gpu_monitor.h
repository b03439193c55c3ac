// Reads a GPU's clocks, and whether it is throttled or shared, from NVML where the driver ships it.
#pragma once

#include <optional>

#include "tuner/common/stopwatch.h"
#include "tuner/common/trial.h"

namespace tilewright::tuner {

// NVML's bit mask of reasons for lowered clocks, and its count of the GPU's active processes, in words.
std::string describe_disturbance(unsigned long long throttle_reasons, unsigned processes);

class GpuMonitor {
 public:
  explicit GpuMonitor(int ordinal);

  // A reading can cost more than a trial, so a recent one is repeated.
  Conditions read();

 private:
  void* library_ = nullptr;
  void* device_ = nullptr;  // Null where NVML is missing or does not know the GPU.
  Conditions last_;
  std::optional<Stopwatch> age_;
  Stopwatch lifetime_;
};

}  // namespace tilewright::tuner
