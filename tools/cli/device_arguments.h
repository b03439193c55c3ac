// A call's tensors on the device, as the runtime takes them.
#pragma once

#include <span>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"
#include "runtime/include/tilewright/tilewright.h"
#include "runtime/launch/device.h"

namespace tilewright::cli {

// It refers to the operator and the device, whose ordinal is `ordinal`.
class DeviceArguments {
 public:
  DeviceArguments(const ir::Operator& op, const reference::Arguments& host, runtime::Device& device, int ordinal);

  DLDevice place() const { return place_; }
  std::span<const DLTensor> tensors() const { return tensors_; }
  std::span<const tw_size> sizes() const { return sizes_; }
  size_t bytes_of(int parameter) const { return parts_[parameter].bytes; }

 private:
  struct Part {
    runtime::Buffer memory;
    size_t bytes = 0;
    std::vector<int64_t> shape;
    double real = 0;
    int64_t integer = 0;
  };

  DLDevice place_;
  std::vector<Part> parts_;
  std::vector<DLTensor> tensors_;
  std::vector<tw_size> sizes_;
};

}  // namespace tilewright::cli
