// A copy of a tensor on a device, laid out as a caller's might be, with poison all around it.
#pragma once

#include <vector>

#include "compiler/reference/host_tensor.h"
#include "runtime/launch/device.h"

namespace tilewright::test_support {

enum class Layout {
  Dense,
  Shifted,     // Dense, from one element past an aligned address: `x[1:]`.
  Sliced,      // Some columns of a wider tensor.
  Permuted,    // Aligned rows, with the other axes in reverse order: heads transposed with the sequence.
  Transposed,  // The axes in reverse order.
  Reversed,    // Negative strides.
  Scattered,   // Misaligned, with a gap after each element.
};

class Placed {
 public:
  // `shape` counts 4-bit elements in pairs. Without `contents`, the tensor is poison too: NaN in every float type.
  Placed(runtime::Device& device, ElementType type, std::vector<int64_t> shape, Layout layout,
         const std::byte* contents = nullptr, bool has_guard_bands = true);

  std::byte* data() const { return buffer_.get() + first_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  const std::vector<int64_t>& strides() const { return strides_; }
  plan::Operand operand() const { return plan::Operand::tensor(data(), shape_, strides_.data()); }

  // False where anything but the tensor itself has changed.
  bool fetch(reference::HostTensor& tensor) const;

 private:
  template <typename Visit>
  void for_each_unit(Visit visit) const;

  runtime::Device& device_;
  int64_t unit_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t first_ = 0;
  int64_t bytes_ = 0;
  runtime::Buffer buffer_;
};

}  // namespace tilewright::test_support
