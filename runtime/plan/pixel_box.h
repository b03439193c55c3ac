// Tensor maps in im2col mode. The innermost axis has the channels, the outermost the images, and the others pixels.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// A copy visits every `step`th place from `lower` to the axis's last one plus `upper`, and then moves on along the next
// axis. At each place it reads at a distance that the instruction gives.
struct PixelAxis {
  int lower = 0;
  int upper = 0;
  int step = 1;
};

inline constexpr int kLeastPixelMapRank = 3;
inline constexpr int kLongestPixelStep = 8;

// The corners of all axes share 16 bits, as signed numbers, and so do the distances, as unsigned ones.
constexpr int pixel_field_bits(size_t axes) { return 16 / static_cast<int>(axes); }

constexpr bool is_encodable(const PixelAxis& axis, size_t axes) {
  const int limit = 1 << (pixel_field_bits(axes) - 1);
  return axis.lower >= -limit && axis.lower < limit && axis.upper >= -limit && axis.upper < limit && axis.step >= 1 &&
         axis.step <= kLongestPixelStep;
}

// Such a map's `box` has the channels and the pixels of one copy, then the three numbers of each axis, innermost first.
inline std::vector<int> pixel_box(int channels, int pixels, const std::vector<PixelAxis>& axes) {
  std::vector<int> box = {channels, pixels};
  for (const PixelAxis& axis : axes) box.insert(box.end(), {axis.lower, axis.upper, axis.step});
  return box;
}

// 0 for a map of ordinary boxes.
inline size_t pixel_axis_count(const TensorMap& map) {
  const size_t rank = map.extents.size();
  return rank >= kLeastPixelMapRank && map.box.size() == 2 + 3 * (rank - 2) ? rank - 2 : 0;
}

inline PixelAxis pixel_axis(const TensorMap& map, size_t number) {
  return {map.box[2 + 3 * number], map.box[3 + 3 * number], map.box[4 + 3 * number]};
}

// Whether a map of either kind has nothing to copy, given the extent of one of its axes.
inline bool is_empty_along(const TensorMap& map, size_t axis, int64_t extent) {
  if (extent <= 0 || axis == 0 || axis > pixel_axis_count(map)) return extent <= 0;
  const PixelAxis pixels = pixel_axis(map, axis - 1);
  return extent + pixels.upper <= pixels.lower;
}

}  // namespace tilewright::plan
