// A device with the instruments that time it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/launch/device.h"
#include "tuner/common/trial.h"

namespace tilewright::tuner {

using Task = std::function<void()>;

class Rig {
 public:
  explicit Rig(std::unique_ptr<runtime::Device> device) : device_(std::move(device)) {}
  virtual ~Rig() = default;

  runtime::Device& device() const { return *device_; }
  virtual runtime::Stream stream() const = 0;

  // A task that repeats the launches of `task` at the least cost: a CUDA graph on a GPU.
  virtual Task record(const Task& task) = 0;

  // Runs `task` `count` times, and returns the microseconds that the device spent on each.
  virtual std::vector<double> time(const Task& task, int count) = 0;

  virtual Conditions conditions() = 0;

  // Where downloads are quickest. It is kept, for fresh pages cost more than a copy.
  virtual std::span<std::byte> staging() { return {staging_.get(), kStagingBytes}; }

 private:
  static constexpr size_t kStagingBytes = 16 << 20;

  std::unique_ptr<runtime::Device> device_;
  std::unique_ptr<std::byte[]> staging_ = std::make_unique_for_overwrite<std::byte[]>(kStagingBytes);
};

std::unique_ptr<Rig> open_rig(int device);

}  // namespace tilewright::tuner
