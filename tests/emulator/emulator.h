// A GPU on the CPU. It runs kernels as lowering leaves them, and reports their hazards as faults of the device.
#pragma once

#include "runtime/launch/device.h"
#include "schedules/space.h"
#include "tests/emulator/machine.h"

namespace tilewright::emulator {

// Not thread-safe.
class Emulator final : public runtime::Device {
 public:
  Emulator(const Target& target, int resident_clusters);

  // `load` takes the kernels of the last call of either of these, and ignores the code that it is given.
  Compiled compile(const Space& space, const Config& config);
  void use(const std::vector<lowering::LoweredKernel>& kernels);

  runtime::Buffer allocate(size_t bytes) override;
  int64_t free_bytes() override { return info_.memory_bytes; }
  void upload(void* to, const void* from, size_t bytes) override { copy(to, from, bytes, nullptr); }
  void download(void* to, const void* from, size_t bytes) override { copy(to, from, bytes, nullptr); }
  void copy(void* to, const void* from, size_t bytes, runtime::Stream stream) override;
  void fill(void* to, uint8_t byte, size_t bytes, runtime::Stream stream) override;
  void synchronize() override {}
  std::unique_ptr<runtime::Module> load(const plan::Plan& plan, const plan::Code& code) override;

 private:
  GlobalMemory memory_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace tilewright::emulator
