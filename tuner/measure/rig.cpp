#include "tuner/measure/rig.h"

#include "runtime/cuda/driver.h"
#include "tuner/common/stopwatch.h"
#include "tuner/measure/devices.h"
#include "tuner/measure/gpu_monitor.h"

namespace tilewright::tuner {
namespace {

using cuda::check;
using cuda::driver;

class HostRig final : public Rig {
 public:
  HostRig() : Rig(open_device(kHost)) {}

  runtime::Stream stream() const override { return nullptr; }
  Task record(const Task& task) override { return task; }
  Conditions conditions() override { return {}; }

  std::vector<double> time(const Task& task, int count) override {
    std::vector<double> samples;
    for (int i = 0; i < count; ++i) {
      const Stopwatch watch;
      task();
      samples.push_back(watch.seconds() * 1e6);
    }
    return samples;
  }
};

class GpuRig final : public Rig {
 public:
  explicit GpuRig(int ordinal) : Rig(open_device(ordinal)), monitor_(ordinal) {
    check(driver().cuStreamCreate(&stream_, cuda::kNonBlockingStream), "create a stream");
  }

  ~GpuRig() override {
    for (cuda::Event event : events_) driver().cuEventDestroy(event);
    driver().cuStreamDestroy(stream_);
    if (is_pinned_.value_or(false)) driver().cuMemHostUnregister(Rig::staging().data());
  }

  runtime::Stream stream() const override { return stream_; }
  Conditions conditions() override { return monitor_.read(); }

  // Memory that cannot be pinned is only slower.
  std::span<std::byte> staging() override {
    const std::span<std::byte> bytes = Rig::staging();
    if (!is_pinned_) is_pinned_ = driver().cuMemHostRegister(bytes.data(), bytes.size(), 0) == cuda::kSuccess;
    return bytes;
  }

  Task record(const Task& task) override {
    check(driver().cuStreamBeginCapture(stream_, cuda::CaptureMode::ThreadLocal), "begin a graph capture");
    std::exception_ptr failure;
    try {
      task();
    } catch (...) {
      failure = std::current_exception();
    }
    cuda::Graph captured = nullptr;
    const cuda::Result ending = driver().cuStreamEndCapture(stream_, &captured);
    const std::unique_ptr<cuda::OpaqueGraph, cuda::Result (*)(cuda::Graph)> graph(captured, driver().cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);  // It spoils the capture, so it is the cause of any other.
    check(ending, "end a graph capture");
    cuda::GraphExec created = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&created, graph.get(), 0), "instantiate a graph");
    const std::shared_ptr<cuda::OpaqueGraphExec> executable(created, driver().cuGraphExecDestroy);
    check(driver().cuGraphUpload(created, stream_), "upload a graph");
    return
        [executable, stream = stream_] { check(driver().cuGraphLaunch(executable.get(), stream), "launch a graph"); };
  }

  // All runs are queued before the wait, so that the GPU does not idle between an event and its work.
  std::vector<double> time(const Task& task, int count) override {
    while (events_.size() < 2 * count) {
      cuda::Event event = nullptr;
      check(driver().cuEventCreate(&event, 0), "create an event");
      events_.push_back(event);
    }
    for (int i = 0; i < count; ++i) {
      check(driver().cuEventRecord(events_[2 * i], stream_), "record an event");
      task();
      check(driver().cuEventRecord(events_[2 * i + 1], stream_), "record an event");
    }
    device().synchronize();
    std::vector<double> samples;
    for (int i = 0; i < count; ++i) {
      float milliseconds = 0;
      check(driver().cuEventElapsedTime(&milliseconds, events_[2 * i], events_[2 * i + 1]), "read an event's time");
      samples.push_back(milliseconds * 1e3);
    }
    return samples;
  }

 private:
  GpuMonitor monitor_;
  cuda::Stream stream_ = nullptr;
  std::vector<cuda::Event> events_;
  std::optional<bool> is_pinned_;
};

}  // namespace

std::unique_ptr<Rig> open_rig(int device) {
  if (device == kHost) return std::make_unique<HostRig>();
  return std::make_unique<GpuRig>(device);
}

}  // namespace tilewright::tuner
