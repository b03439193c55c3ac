// Two GPUs that run the scripted kernel on the CPU, with graphs and events. The runtime's mock supplies the rest.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/cuda/driver.h"
#include "tests/tuner/support/scripted_kernel.h"

using Work = std::vector<std::function<void()>>;

namespace tilewright::cuda {

struct OpaqueGraph {
  Work work;
};
struct OpaqueGraphExec {
  Work work;
};
struct OpaqueEvent {
  std::chrono::steady_clock::time_point time;
};

}  // namespace tilewright::cuda

namespace {

using namespace tilewright::cuda;

constexpr Result kIllegalAddress = 700;
constexpr Result kIllegalInCapture = 900;

std::optional<Work> capture;
Result sticky_error = kSuccess;

void* at(Address address) { return reinterpret_cast<void*>(address); }

Result outside_captures(const auto& action) {
  if (capture) return kIllegalInCapture;
  if (sticky_error == kSuccess) action();
  return sticky_error;
}

}  // namespace

extern "C" {

Result cuDeviceGetName(char* name, int capacity, int gpu) {
  const bool is_other = gpu == 1 && std::getenv("EMULATE_TWO_MODELS");
  return std::strncpy(name, is_other ? "Emulated H200" : "Emulated H100", capacity), kSuccess;
}
Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int) {
  *value = attribute == DeviceAttribute::CapabilityMajor   ? 9
           : attribute == DeviceAttribute::CapabilityMinor ? 0
                                                           : 100000;
  return kSuccess;
}
Result cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = *total = size_t{1} << 30, kSuccess; }
Result cuStreamCreate(Stream* stream, unsigned) { return *stream = &capture, kSuccess; }
Result cuCtxSynchronize() {
  return outside_captures([] {});
}

Result cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) {
  return outside_captures([&] { std::memcpy(at(to), from, bytes); });
}
Result cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
  return cuMemcpyHtoD_v2(address_of(to), at(from), bytes);
}
Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream) {
  return cuMemcpyHtoD_v2(to, at(from), bytes);
}
Result cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, Stream) {
  return outside_captures([&] { std::memset(at(to), byte, bytes); });
}

Result cuLaunchKernelEx(const LaunchConfig*, Function, void** arguments, void**) {
  std::vector<int64_t> values(6);
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&values[i], arguments[i], sizeof(int64_t));
  const std::function<void()> run = [values]() mutable {
    void* pointers[] = {&values[0], &values[1], &values[2], &values[3], &values[4], &values[5]};
    if (values[5] == kFaults) sticky_error = kIllegalAddress;
    if (sticky_error == kSuccess) scripted(pointers);
  };
  capture ? capture->push_back(run) : run();
  return kSuccess;
}

Result cuStreamBeginCapture_v2(Stream, CaptureMode) {
  return outside_captures([] { capture.emplace(); });
}
Result cuStreamEndCapture(Stream, Graph* graph) {
  return *graph = new OpaqueGraph{*capture}, capture.reset(), kSuccess;
}
Result cuGraphInstantiateWithFlags(GraphExec* executable, Graph graph, unsigned long long) {
  return *executable = new OpaqueGraphExec{graph->work}, kSuccess;
}
Result cuGraphUpload(GraphExec, Stream) { return kSuccess; }
Result cuGraphLaunch(GraphExec executable, Stream) {
  return outside_captures([&] {
    for (const auto& step : executable->work) step();
  });
}
Result cuGraphDestroy(Graph graph) { return delete graph, kSuccess; }
Result cuGraphExecDestroy(GraphExec executable) { return delete executable, kSuccess; }

Result cuEventCreate(Event* event, unsigned) { return *event = new OpaqueEvent, kSuccess; }
Result cuEventDestroy_v2(Event event) { return delete event, kSuccess; }
Result cuEventRecord(Event event, Stream) {
  return outside_captures([&] { event->time = std::chrono::steady_clock::now(); });
}
Result cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  return *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count(), kSuccess;
}
}
