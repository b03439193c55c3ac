#include "tuner/measure/gpu_monitor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "runtime/cuda/gpu.h"
#include "tuner/common/time_sheet.h"

namespace tilewright::tuner {
namespace {

// From nvml.h.
constexpr int kSuccess = 0;
constexpr int kNotFound = 6;
constexpr int kInsufficientSize = 7;
constexpr int kFunctionNotFound = 13;
constexpr int kClockSm = 1;
constexpr int kClockMemory = 2;
constexpr unsigned long long kPowerReasons = 0x4 | 0x80;
constexpr unsigned long long kHeatReasons = 0x20 | 0x40;
constexpr unsigned long long kHardwareSlowdown = 0x8;

struct ProcessSample {
  unsigned process;
  unsigned long long microseconds;
  unsigned processor_percent, memory_percent, encoder_percent, decoder_percent;
};

constexpr double kFreshSeconds = 0.25;

template <class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function ? function(arguments...) : kFunctionNotFound;
}

// Then NVML lists the processes of all the card's instances, which do not disturb each other, and none's activity.
bool is_partitioned(void* library, void* device) {
  unsigned current = 0;
  unsigned pending = 0;
  return call(library, "nvmlDeviceGetMigMode", device, &current, &pending) == kSuccess && current != 0;
}

// Whether no other process has run kernels in the last `seconds`. False where NVML cannot tell.
bool are_others_idle(void* library, void* device, double seconds) {
  using namespace std::chrono;
  const auto since = system_clock::now().time_since_epoch() - duration<double>(seconds);
  std::vector<ProcessSample> samples(1024);
  auto count = static_cast<unsigned>(samples.size());
  const int result = call(library, "nvmlDeviceGetProcessUtilization", device, samples.data(), &count,
                          static_cast<unsigned long long>(duration_cast<microseconds>(since).count()));
  if (result != kSuccess) return result == kNotFound;
  samples.resize(count);
  return std::ranges::none_of(
      samples, [](const ProcessSample& sample) { return sample.process != getpid() && sample.processor_percent > 0; });
}

}  // namespace

std::string describe_disturbance(unsigned long long throttle_reasons, unsigned processes) {
  if (processes > 1) return "busy with another process";
  if (throttle_reasons & kHeatReasons) return "throttled by heat";
  if (throttle_reasons & kPowerReasons) return "throttled by its power limit";
  return throttle_reasons & kHardwareSlowdown ? "throttled by its hardware" : "";
}

GpuMonitor::GpuMonitor(int ordinal) : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
  const Activity activity("opening NVML");
  // NVML numbers the GPUs in its own way, but agrees on bus addresses.
  char bus[32] = {};
  if (!library_ || call(library_, "nvmlInit_v2") != kSuccess ||
      cuda::driver().cuDeviceGetPCIBusId(bus, sizeof(bus) - 1, cuda::device_handle(ordinal)) != cuda::kSuccess ||
      call(library_, "nvmlDeviceGetHandleByPciBusId_v2", static_cast<const char*>(bus), &device_) != kSuccess) {
    device_ = nullptr;
  }
}

Conditions GpuMonitor::read() {
  if (!device_ || (age_ && age_->seconds() < kFreshSeconds)) return last_;
  const Activity activity("reading the clocks");
  unsigned core_mhz = 0;
  unsigned memory_mhz = 0;
  unsigned long long reasons = 0;
  unsigned processes = 0;
  call(library_, "nvmlDeviceGetClockInfo", device_, kClockSm, &core_mhz);
  call(library_, "nvmlDeviceGetClockInfo", device_, kClockMemory, &memory_mhz);
  call(library_, "nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons);
  // Given no room for the list, it returns the count.
  if (call(library_, "nvmlDeviceGetComputeRunningProcesses_v3", device_, &processes, nullptr) != kInsufficientSize) {
    processes = 0;
  }
  // One that only holds a context, as a program that waits for the tuner does, disturbs nothing.
  const double seconds = std::min(lifetime_.seconds(), 1.0);
  if (processes > 1 && (is_partitioned(library_, device_) || are_others_idle(library_, device_, seconds)))
    processes = 1;
  age_.emplace();
  last_ = {static_cast<int>(core_mhz), static_cast<int>(memory_mhz), describe_disturbance(reasons, processes)};
  return last_;
}

}  // namespace tilewright::tuner
