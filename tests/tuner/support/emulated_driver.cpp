// Sets the runtime's mock driver up, in any program that loads this in its place, to run the scripted kernel on the
// CPU.
//
// EMULATED_GPUS lists models and capabilities: `H100 90 A100 80`. By default there are two H100s.
// EMULATED_FULL_GPUS has the digits of those that have no memory to spare.
// EMULATED_VERSION is the version of CUDA, and EMULATED_START the result of cuInit.
// EMULATED_LOG names a file, which gets the process, the GPU and the size of each launch.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tests/runtime/support/mock_driver.h"
#include "tests/tuner/support/scripted_kernel.h"

namespace tilewright::test {
namespace {

constexpr cuda::Result kIllegalAddress = 700;

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

MockKernel bind_scripted(const std::string& entry, void** arguments) {
  if (entry != "scripted") return nullptr;
  std::array<int64_t, 6> values{};
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&values[i], arguments[i], sizeof(int64_t));
  if (const std::string log = variable("EMULATED_LOG"); !log.empty()) {
    std::ofstream(log, std::ios::app) << getpid() << ' ' << current_mock_gpu() << ' ' << values[2] << '\n';
  }
  return [values]() mutable {
    if (values[5] == kFaults) return kIllegalAddress;
    void* pointers[] = {&values[0], &values[1], &values[2], &values[3], &values[4], &values[5]};
    return scripted(pointers);
  };
}

[[gnu::constructor]] void set_up() {
  MockDriver& mock = mock_driver();
  mock.bind_kernel = bind_scripted;
  mock.version = std::stoi(variable("EMULATED_VERSION", "13000"));
  mock.start_result = std::stoi(variable("EMULATED_START", "0"));
  mock.gpus.clear();
  std::istringstream list(variable("EMULATED_GPUS", "H100 90 H100 90"));
  for (MockGpu gpu; list >> gpu.model >> gpu.capability;) {
    gpu.is_full = variable("EMULATED_FULL_GPUS").find(std::to_string(mock.gpus.size())) != std::string::npos;
    mock.gpus.push_back(gpu);
  }
}

}  // namespace
}  // namespace tilewright::test
