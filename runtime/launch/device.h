// A place where kernels run: the CPU, or one CUDA context. Every function throws runtime::Error when it fails.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "runtime/plan/evaluate.h"

namespace tilewright::runtime {

// A CUstream. Null is the default stream; `host` ignores it.
using Stream = void*;

// Stands for the CPU, in place of a GPU's ordinal.
inline constexpr int kHost = -1;

struct DeviceInfo {
  std::string model;        // As the driver or the CPU gives it. Winners are stored under it.
  int capability = 0;       // 90 for Hopper; 0 for `host`.
  int processors = 0;       // Multiprocessors, or the threads that run blocks.
  int64_t cache_bytes = 0;  // Of the last level.
  int64_t memory_bytes = 0;

  bool is_host() const { return capability == 0; }
};

// One launch of a plan, with its formulas evaluated.
struct Grid {
  int64_t blocks = 0;
  void** arguments = nullptr;  // Pointers to the values. Those of tensor maps point at the tensor's address.
  Stream stream = nullptr;
  bool overlap = false;
};

// The loaded code of one plan. Thread-safe.
class Module {
 public:
  virtual ~Module() = default;

  virtual int64_t resident_clusters(size_t launch) const = 0;
  virtual void launch(size_t launch, const Grid& grid, const plan::Bindings& bindings) const = 0;
};

// Device memory, aligned to 256 bytes. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

class Device {
 public:
  virtual ~Device() = default;

  const DeviceInfo& info() const { return info_; }

  virtual Buffer allocate(size_t bytes) = 0;
  virtual int64_t free_bytes() = 0;

  // These two wait for all of the device's earlier work, and are complete when they return.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;

  // These two are ordered on the stream.
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void fill(void* to, uint8_t byte, size_t bytes, Stream stream) = 0;

  // Waits for every stream, and throws if a kernel has faulted.
  virtual void synchronize() = 0;

  // The module refers to `plan` and to this device.
  virtual std::unique_ptr<Module> load(const plan::Plan& plan, const plan::Code& code) = 0;

 protected:
  DeviceInfo info_;
};

std::unique_ptr<Device> open_host();

// The GPU's primary context, which becomes current on this thread. Other threads must make it current themselves.
std::unique_ptr<Device> open_gpu(int ordinal);

// These create no context.
DeviceInfo describe_host();
DeviceInfo describe_gpu(int ordinal);

}  // namespace tilewright::runtime
