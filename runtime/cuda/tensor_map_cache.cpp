#include "runtime/cuda/tensor_map_cache.h"

#include <algorithm>
#include <bit>

#include "runtime/plan/pixel_maps.h"

namespace tilewright::cuda {
namespace {

constexpr int kNoInterleave = 0;
// Fetching the neighbours of a box's lines as well gains nothing in tuned kernels, and can cost a fifth.
constexpr int kNoPromotion = 0;
constexpr int kFillWithZeros = 0;

}  // namespace

void TensorMapCache::fill(TensorMap& map, uintptr_t address, const plan::Bindings& bindings) {
  Key key{address};
  for (size_t axis = 0; axis < recipe_.extents.size(); ++axis) {
    const int64_t extent = evaluate(recipe_.extents[axis], bindings);
    if (plan::is_empty_along(recipe_, axis, extent)) {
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
  constexpr uint32_t kSteps[plan::kMaxTensorMapRank] = {1, 1, 1, 1, 1};

  const int type =
      recipe_.rounds_to_tf32 ? kTf32Type : kUnsignedTypes[std::countr_zero<unsigned>(recipe_.element_bytes)];
  const int swizzle = static_cast<int>(std::bit_width<unsigned>(recipe_.swizzle_bytes / 32));
  if (!recipe_.pixels.empty()) return encode_pixels(map, key, type, swizzle);
  uint32_t box[plan::kMaxTensorMapRank] = {};
  std::ranges::copy(recipe_.box, box);
  return driver().cuTensorMapEncodeTiled(&map, type, recipe_.extents.size(), reinterpret_cast<void*>(key.address),
                                         key.extents.data(), key.byte_strides.data(), box, kSteps, kNoInterleave,
                                         swizzle, kNoPromotion, kFillWithZeros);
}

Result TensorMapCache::encode_pixels(TensorMap& map, const Key& key, int type, int swizzle) const {
  const size_t rank = recipe_.extents.size();
  int lower[plan::kMaxTensorMapRank] = {};
  int upper[plan::kMaxTensorMapRank] = {};
  uint32_t steps[plan::kMaxTensorMapRank] = {1, 1, 1, 1, 1};
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    const plan::PixelAxis pixels = recipe_.pixels[axis];
    lower[axis] = pixels.lower;
    upper[axis] = pixels.upper;
    steps[axis + 1] = pixels.step;
  }
  const Result result = driver().cuTensorMapEncodeIm2col(
      &map, type, rank, reinterpret_cast<void*>(key.address), key.extents.data(), key.byte_strides.data(), lower, upper,
      recipe_.box[0], recipe_.box[1], steps, kNoInterleave, swizzle, kNoPromotion, kFillWithZeros);

  // Drivers up to CUDA 13.1 set a bit that a small tensor's map must not have. CUTLASS clears it in the same way.
  constexpr int kLastFaultyDriver = 13010;
  constexpr uint64_t kSmallTensorBytes = 128 << 10;
  constexpr int kFaultyBit = 21;
  uint64_t bytes = key.extents[0] * recipe_.element_bytes;
  for (size_t axis = 1; axis < rank; ++axis) bytes += (key.extents[axis] - 1) * key.byte_strides[axis - 1];
  if (driver_version() <= kLastFaultyDriver && bytes < kSmallTensorBytes) map.opaque[1] &= ~(uint64_t{1} << kFaultyBit);
  return result;
}

}  // namespace tilewright::cuda
