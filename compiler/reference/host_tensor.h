// A dense row-major tensor in host memory, laid out as the runtime takes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/plan/element_type.h"

namespace tilewright::reference {

// Copies share their bytes; `clone` makes new ones. A scalar is a tensor of rank 0.
// Elements are numbered in row-major order. A 4-bit tensor's rows are padded to whole bytes.
class HostTensor {
 public:
  HostTensor() = default;  // No tensor at all.
  // Filled with zeros, aligned to 256 bytes. Throws UserError where memory is short.
  HostTensor(ElementType type, std::vector<int64_t> shape);
  // Over the caller's bytes, which must outlive it.
  static HostTensor view(ElementType type, std::vector<int64_t> shape, void* data);
  // Holds `kPeriodBytes` alone, which repeat to its end.
  static HostTensor repeating(ElementType type, std::vector<int64_t> shape);
  HostTensor clone() const;

  // A large prime number of 256-byte blocks, so that neither a likely stride nor a wrapped offset is a multiple of it.
  static constexpr size_t kPeriodBytes = size_t{16381} * 256;

  bool is_present() const { return present_; }
  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }  // In elements.
  int64_t element_count() const { return element_count_; }
  size_t byte_count() const { return byte_count_; }
  size_t held_bytes() const { return repeats_ ? kPeriodBytes : byte_count_; }  // At `data`.
  // Where the tensor's byte `offset` is held.
  const std::byte* address_of(size_t offset) const { return data() + (repeats_ ? offset % kPeriodBytes : offset); }
  std::byte* data() { return bytes_.get(); }
  const std::byte* data() const { return bytes_.get(); }

  // Any type may be read or written either way, as by the language's casts.
  double real_at(int64_t element) const;
  int64_t integer_at(int64_t element) const;
  void set_real(int64_t element, double value);
  void set_integer(int64_t element, int64_t value);

 private:
  void set_layout(ElementType type, std::vector<int64_t> shape);
  void allocate();

  bool present_ = false;
  bool repeats_ = false;
  ElementType type_ = ElementType::F32;
  std::vector<int64_t> shape_;
  int64_t element_count_ = 0;
  size_t byte_count_ = 0;
  std::shared_ptr<std::byte> bytes_;
};

// Where an element lies in a dense tensor: the offset of its first byte, and for 4-bit types its half of the byte.
struct ElementPlace {
  int64_t byte = 0;
  bool high_nibble = false;
};
ElementPlace place_of(ElementType type, const std::vector<int64_t>& shape, int64_t element);

// One call of an operator.
struct Arguments {
  std::vector<int64_t> sizes;
  // One for each parameter, numbered as in `op.tensors`. Outputs, and inputs that nothing reads, may be absent.
  std::vector<HostTensor> tensors;
};

}  // namespace tilewright::reference
