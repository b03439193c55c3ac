// The CUDA implementations of Device and Module.
#pragma once

#include <memory>

#include "runtime/cuda/driver.h"
#include "runtime/launch/device.h"

namespace tilewright::cuda {

// A device on the context that is current, which must be one of GPU `ordinal` and outlive it.
std::unique_ptr<runtime::Device> adopt_current_context(int ordinal);

// Holds a reference to a GPU's primary context, the one that the CUDA runtime and PyTorch use.
class PrimaryContext {
 public:
  explicit PrimaryContext(int ordinal);
  PrimaryContext(const PrimaryContext&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~PrimaryContext() { driver().cuDevicePrimaryCtxRelease(device_); }

  Context get() const { return context_; }

 private:
  int device_;
  Context context_ = nullptr;
};

// The driver's handle for a GPU. Throws where there is no such GPU.
int device_handle(int ordinal);

int device_attribute(int ordinal, DeviceAttribute attribute);

std::unique_ptr<runtime::Module> load_module(Context context, const runtime::DeviceInfo& info, const plan::Plan& plan,
                                             const plan::Code& code);

}  // namespace tilewright::cuda
