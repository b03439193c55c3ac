#include <algorithm>

#include "runtime/cuda/context.h"
#include "runtime/cuda/gpu.h"
#include "runtime/error.h"

namespace tilewright::cuda {
namespace {

class GpuDevice final : public runtime::Device {
 public:
  GpuDevice(int ordinal, std::unique_ptr<PrimaryContext> primary) : primary_(std::move(primary)) {
    info_ = runtime::describe_gpu(ordinal);
    check(driver().cuCtxGetCurrent(&context_), "find the current CUDA context");
  }

  runtime::Buffer allocate(size_t bytes) override {
    Address address = 0;
    if (const Result result = driver().cuMemAlloc(&address, std::max<size_t>(bytes, 1)); result != kSuccess) {
      throw_failure(result, runtime::concat("allocate ", bytes, " bytes on ", info_.model, ", which has ",
                                            info_.memory_bytes, " in all"));
    }
    const auto release = [context = context_](std::byte* memory) {
      const ContextScope scope(context);
      driver().cuMemFree(address_of(memory));
    };
    return {reinterpret_cast<std::byte*>(address), release};
  }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "ask for the GPU's free memory");
    return free;
  }

  void upload(void* to, const void* from, size_t bytes) override {
    if (bytes == 0) return;
    synchronize();
    check(driver().cuMemcpyHtoD(address_of(to), from, bytes), "copy to the GPU");
    // From pageable memory, the copy returns once the bytes are staged.
    synchronize();
  }

  void download(void* to, const void* from, size_t bytes) override {
    synchronize();
    if (bytes > 0) check(driver().cuMemcpyDtoH(to, address_of(from), bytes), "copy from the GPU");
  }

  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    check(driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, stream), "copy on the GPU");
  }

  void fill(void* to, uint8_t byte, size_t bytes, Stream stream) override {
    if (bytes > 0) check(driver().cuMemsetD8Async(address_of(to), byte, bytes, stream), "fill GPU memory");
  }

  void synchronize() override { check(driver().cuCtxSynchronize(), "finish the GPU's work"); }

  std::unique_ptr<runtime::Module> load(const plan::Plan& plan, const plan::Code& code) override {
    return load_module(context_, info_, plan, code);
  }

 private:
  std::unique_ptr<PrimaryContext> primary_;  // Null where the context is the caller's.
  Context context_ = nullptr;
};

}  // namespace

int device_handle(int ordinal) {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal < 0 || ordinal >= count) {
    runtime::fail(runtime::Status::NoDevice, "there is no GPU ", ordinal, ": the driver sees ", count);
  }
  int device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
  return device;
}

int device_attribute(int ordinal, DeviceAttribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device_handle(ordinal)), "ask about the GPU");
  return value;
}

PrimaryContext::PrimaryContext(int ordinal) : device_(device_handle(ordinal)) {
  check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "create a CUDA context");
}

std::unique_ptr<runtime::Device> adopt_current_context(int ordinal) {
  return std::make_unique<GpuDevice>(ordinal, nullptr);
}

}  // namespace tilewright::cuda

namespace tilewright::runtime {

DeviceInfo describe_gpu(int ordinal) {
  using cuda::DeviceAttribute;
  const int device = cuda::device_handle(ordinal);
  char name[256] = {};
  size_t memory_bytes = 0;
  cuda::check(cuda::driver().cuDeviceGetName(name, sizeof(name) - 1, device), "ask for the GPU's name");
  cuda::check(cuda::driver().cuDeviceTotalMem(&memory_bytes, device), "ask for the GPU's memory size");
  const auto ask = [ordinal](DeviceAttribute attribute) { return cuda::device_attribute(ordinal, attribute); };
  return {.model = name,
          .capability = 10 * ask(DeviceAttribute::CapabilityMajor) + ask(DeviceAttribute::CapabilityMinor),
          .processors = ask(DeviceAttribute::Multiprocessors),
          .cache_bytes = ask(DeviceAttribute::L2Bytes),
          .memory_bytes = static_cast<int64_t>(memory_bytes)};
}

std::unique_ptr<Device> open_gpu(int ordinal) {
  auto primary = std::make_unique<cuda::PrimaryContext>(ordinal);
  cuda::check(cuda::driver().cuCtxSetCurrent(primary->get()), "make the CUDA context current");
  return std::make_unique<cuda::GpuDevice>(ordinal, std::move(primary));
}

}  // namespace tilewright::runtime
