// A CUDA driver without a GPU. It records calls, keeps track of resources, and fails on demand.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/cuda/driver.h"

namespace tilewright::test {

struct MockGpu {
  std::string model;
  int capability = 0;
  bool is_full = false;  // Of other programs' memory.
};

struct EncodedMap {
  int type;
  void* address;
  std::vector<uint64_t> extents;
  std::vector<uint64_t> byte_strides;
  std::vector<uint32_t> box;
  int swizzle;
  int l2_promotion;
};

// What a launch does when it runs. A result other than success sticks to the context, as a fault does.
using MockKernel = std::function<cuda::Result()>;

struct MockDriver {
  static constexpr int kMultiprocessors = 10;
  static constexpr int kBlocksPerMultiprocessor = 2;

  // A binary loads only on the GPU whose capability it names: "cubin 90".
  std::vector<MockGpu> gpus = {{"Mock H100", 90}, {"Mock A100", 80}};
  int version = 13000;
  cuda::Result start_result = cuda::kSuccess;
  int cache_bytes = 100'000;
  std::set<cuda::Stream> capturing;
  std::function<void(const std::string& name)> on_call;
  std::function<void(const cuda::LaunchConfig& config, void** arguments)> on_launch;
  // Without it, kernels do nothing. Each takes a millisecond by the events' clock.
  std::function<MockKernel(const std::string& entry, void** arguments)> bind_kernel;
  // The call with this number, counting from 1, fails. Releases are not counted: nothing can be done when they fail.
  int failing_call = 0;

  int calls = 0;
  std::string failed_call;
  std::map<std::string, int> calls_by_name;
  std::vector<std::string> loaded_images;
  std::map<cuda::FunctionAttribute, int> function_attributes;
  std::vector<EncodedMap> encoded_maps;
  // Modules, memory, streams, events, graphs, references to contexts, and changes to a thread's state.
  int live_resources = 0;
};

MockDriver& mock_driver();

// Forgets everything, this thread's context included, and points the runtime at the mock.
void reset_mock_driver();

// Of this thread's context.
int current_mock_gpu();

// A context that the application made for itself.
cuda::Context make_mock_context(int gpu);

}  // namespace tilewright::test
