// The shapes of an operator's outputs, as a framework's allocator takes them.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <memory>
#include <memory_resource>
#include <vector>

#include "runtime/dispatch/operator.h"

namespace tilewright::python {

// A dense tensor.
struct Layout {
  // `dtypes` is the framework's tuple of them, which may be empty.
  Layout(std::span<const int64_t> shape, ElementType element_type, nanobind::handle dtypes);

  nanobind::object arguments;  // The shape, the strides, and the dtype or None.
  ElementType type;
};

// Remembers the answers for recent calls, which mostly repeat. It is guarded by the GIL.
class OutputLayouts {
 public:
  struct Entry {
    std::vector<int64_t> key;
    std::vector<Layout> outputs;
  };

  std::shared_ptr<const Entry> find(const runtime::Operator& op, const runtime::Request& request,
                                    nanobind::handle dtypes, std::pmr::memory_resource& scratch);

 private:
  static constexpr int kSlotBits = 5;

  std::array<std::shared_ptr<const Entry>, 1 << kSlotBits> slots_;
};

}  // namespace tilewright::python
