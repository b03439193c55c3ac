#include "runtime/cuda/tensor_map_cache.h"

#include <algorithm>
#include <bit>

#include "runtime/plan/map_elements.h"

namespace tilewright::cuda {

void TensorMapCache::fill(TensorMap& map, uintptr_t address, const plan::Bindings& bindings) {
  Key key{address};
  for (size_t axis = 0; axis < recipe_.extents.size(); ++axis) {
    const int64_t extent = evaluate(recipe_.extents[axis], bindings);
    if (extent <= 0) {
      map = {};
      return;
    }
    key.extents[axis] = extent;
    if (axis > 0) key.byte_strides[axis - 1] = evaluate(recipe_.byte_strides[axis - 1], bindings);
  }

  Slot& slot = slots_[(address * 0x9e3779b97f4a7c15) >> (64 - kSlotBits)];
  const bool is_ours = !slot.in_use.test_and_set(std::memory_order_acquire);
  Result result = kSuccess;
  if (is_ours && slot.key == key) {
    map = slot.map;
  } else if (result = encode(map, key); is_ours && result == kSuccess) {
    slot.key = key;
    slot.map = map;
  }
  if (is_ours) slot.in_use.clear(std::memory_order_release);
  check(result, "describe a tensor to the TMA unit");
}

Result TensorMapCache::encode(TensorMap& map, const Key& key) const {
  // Any other copy moves bits, so unsigned types of the right width serve all elements.
  constexpr int kUnsignedTypes[] = {0, 1, 2, 4};
  constexpr int kTf32Type = 11;
  constexpr int kNoInterleave = 0;
  // Fetching the neighbours of a box's lines as well gains nothing in tuned kernels, and can cost a fifth.
  constexpr int kNoPromotion = 0;
  constexpr int kFillWithZeros = 0;
  constexpr uint32_t kSteps[plan::kMaxTensorMapRank] = {1, 1, 1, 1, 1};

  const int type = recipe_.element_bytes == plan::kRoundedToTf32
                       ? kTf32Type
                       : kUnsignedTypes[std::countr_zero<unsigned>(recipe_.element_bytes)];
  const int swizzle = static_cast<int>(std::bit_width<unsigned>(recipe_.swizzle_bytes / 32));
  uint32_t box[plan::kMaxTensorMapRank] = {};
  std::ranges::copy(recipe_.box, box);
  return driver().cuTensorMapEncodeTiled(&map, type, recipe_.extents.size(), reinterpret_cast<void*>(key.address),
                                         key.extents.data(), key.byte_strides.data(), box, kSteps, kNoInterleave,
                                         swizzle, kNoPromotion, kFillWithZeros);
}

}  // namespace tilewright::cuda
