// Turns one tensor-map recipe into TMA descriptors, and remembers the recent ones.
#pragma once

#include <array>
#include <atomic>

#include "runtime/cuda/driver.h"
#include "runtime/plan/evaluate.h"
#include "runtime/plan/validate.h"

namespace tilewright::cuda {

// Thread-safe, and it never waits: a thread that finds a slot in use encodes its own descriptor.
class TensorMapCache {
 public:
  explicit TensorMapCache(const plan::TensorMap& recipe) : recipe_(recipe) {}

  // Zeroes `map` where an extent is 0, which the driver would refuse.
  void fill(TensorMap& map, uintptr_t address, const plan::Bindings& bindings);

 private:
  struct Key {
    uintptr_t address = 0;
    std::array<uint64_t, plan::kMaxTensorMapRank> extents{};
    std::array<uint64_t, plan::kMaxTensorMapRank> byte_strides{};

    bool operator==(const Key&) const = default;
  };

  struct Slot {
    TensorMap map;
    Key key;
    std::atomic_flag in_use;
  };

  // Enough for one weight in each layer of a large model.
  static constexpr int kSlotBits = 8;

  Result encode(TensorMap& map, const Key& key) const;
  Result encode_pixels(TensorMap& map, const Key& key, int type, int swizzle) const;

  const plan::TensorMap& recipe_;
  std::array<Slot, 1 << kSlotBits> slots_{};
};

}  // namespace tilewright::cuda
