// A tensor on the device, between two bands of poison.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/reference/reference.h"
#include "tuner/measure/rig.h"

namespace tilewright::tuner {

inline constexpr size_t kGuardBytes = 4096;
// A NaN in every float type, so a read past an input's end spoils the result.
inline constexpr uint8_t kPoison = 0xff;

enum class Layout {
  Dense,
  Strided,  // Misaligned, with a gap after every element and another after every row.
  Sliced,   // Some columns of a wider tensor, as aligned as a dense one.
  Padded,   // Likewise, with a gap along every axis.
};

// Whether the band at `address` still holds `poison` alone.
bool is_guard_intact(runtime::Device& device, const std::byte* address, uint8_t poison);

// Copy 0 is the one that is checked. The others exist so that timed calls find nothing in the cache.
class GuardedTensor {
 public:
  // `contents` is absent for an output.
  GuardedTensor(Rig& rig, ElementType type, std::vector<int64_t> stored_shape, Layout layout,
                const reference::HostTensor& contents);

  // Of one copy, guards included.
  size_t image_bytes() const { return image_bytes_; }

  void add_copies(int count);
  plan::Operand operand(int copy) const;

  // Puts back the contents, or fills an output with `poison`.
  void reset(int copy, uint8_t poison = kPoison);

  struct Readback {
    bool wrote_outside = false;
    reference::HostTensor gathered;  // The expected elements.
    std::vector<bool> poisoned;      // For each addressable unit of an output; empty where none holds the poison.
  };
  // Without `whole`, only the guards and the expected elements are read.
  Readback read(const reference::ExpectedTensor& expected, bool whole) const;

 private:
  std::byte* image(int copy) const;
  size_t offset_of(size_t unit) const;  // In bytes, from the end of the first guard.
  size_t row_length() const { return shape_.empty() ? 1 : shape_.back(); }
  size_t row_step() const { return shape_.empty() ? 1 : strides_.back(); }  // 1 or 2.
  std::vector<std::byte> spread_out(const reference::HostTensor& contents) const;
  bool close_gaps(std::span<std::byte> bytes) const;
  void find_poison(std::span<const std::byte> bytes, size_t first_unit, std::vector<bool>& poisoned) const;

  Rig* rig_;
  ElementType type_;
  std::vector<int64_t> shape_;
  Layout layout_;
  size_t unit_bytes_;
  std::vector<int64_t> strides_;
  size_t units_ = 1;
  size_t span_bytes_ = 0;
  size_t image_bytes_ = 0;
  uint8_t poison_ = kPoison;  // Of copy 0.
  runtime::Buffer pristine_;
  runtime::Buffer first_copy_;
  runtime::Buffer other_copies_;
};

}  // namespace tilewright::tuner
