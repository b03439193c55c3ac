#include "tuner/common/box.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/signature.h"

namespace tilewright::tuner {

Box widest_box(size_t size_count) { return Box(size_count, {0, plan::kMaxExtent}); }

bool is_legal(const ir::Operator& op, const SizePoint& point) {
  try {
    ir::check_sizes(op, point);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

Box box_of(const SizePoint& point) {
  Box box;
  for (int64_t value : point) box.push_back({value, value});
  return box;
}

SizePoint lowest_corner(const Box& box) {
  SizePoint point;
  for (const SizeRange& range : box) point.push_back(range.min);
  return point;
}

SizePoint highest_corner(const Box& box) {
  SizePoint point;
  for (const SizeRange& range : box) point.push_back(range.max);
  return point;
}

bool contains(const Box& box, const SizePoint& point) {
  return std::ranges::equal(
      box, point, [](const SizeRange& range, int64_t value) { return range.min <= value && value <= range.max; });
}

std::string shape_text(const std::vector<std::string>& sizes, const Box& box) {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) {
    text += fmt::format("{}{}={}", i == 0 ? "" : ",", sizes[i], box[i].min);
    if (!box[i].is_fixed()) text += fmt::format("..{}", box[i].max);
  }
  return text;
}

std::string shape_text(const std::vector<std::string>& sizes, const SizePoint& point) {
  return shape_text(sizes, box_of(point));
}

}  // namespace tilewright::tuner
