// A CUDA driver without a GPU. It runs no kernel; it records calls, keeps track of resources, and fails on demand.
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
  int capability;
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

struct MockDriver {
  static constexpr int kMultiprocessors = 10;
  static constexpr int kBlocksPerMultiprocessor = 2;

  // A binary loads only on the GPU whose capability it names: "cubin 90".
  std::vector<MockGpu> gpus = {{"Mock H100", 90}, {"Mock A100", 80}};
  std::set<cuda::Stream> capturing;
  std::function<void(const cuda::LaunchConfig& config, void** arguments)> on_launch;
  // The call with this number, counting from 1, fails. Releases are not counted: nothing can be done when they fail.
  int failing_call = 0;

  int calls = 0;
  std::map<std::string, int> calls_by_name;
  std::vector<std::string> loaded_images;
  std::map<cuda::FunctionAttribute, int> function_attributes;
  std::vector<EncodedMap> encoded_maps;
  int live_resources = 0;  // Modules, allocations, references to contexts, and changes to a thread's state.
};

MockDriver& mock_driver();

// Forgets everything, this thread's context included, and points the runtime at the mock.
void reset_mock_driver();

// A context that the application made for itself.
cuda::Context make_mock_context(int gpu);

}  // namespace tilewright::test
