// Tensor maps in im2col mode. The innermost axis has the channels, the outermost the images, and the others pixels.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright::plan {

inline constexpr int kLeastPixelMapRank = 3;
inline constexpr int kLongestPixelStep = 8;

// The corners of all axes share 16 bits, as signed numbers, and so do the distances, as unsigned ones.
constexpr int pixel_field_bits(size_t axes) { return 16 / static_cast<int>(axes); }

constexpr bool is_encodable(const PixelAxis& axis, size_t axes) {
  const int limit = 1 << (pixel_field_bits(axes) - 1);
  return axis.lower >= -limit && axis.lower < limit && axis.upper >= -limit && axis.upper < limit && axis.step >= 1 &&
         axis.step <= kLongestPixelStep;
}

// Whether a map of either kind has nothing to copy, given the extent of one of its axes.
inline bool is_empty_along(const TensorMap& map, size_t axis, int64_t extent) {
  if (extent <= 0 || axis == 0 || axis > map.pixels.size()) return extent <= 0;
  return extent + map.pixels[axis - 1].upper <= map.pixels[axis - 1].lower;
}

}  // namespace tilewright::plan
