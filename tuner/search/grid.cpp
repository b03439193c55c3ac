#include "tuner/search/grid.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

namespace tilewright::tuner {
namespace {

constexpr size_t kMaxCells = 48;
constexpr size_t kMaxAnchors = 16;

// `coarseness` 0 has four marks an octave, 1 has two, and N from then on has one in N - 1 octaves.
std::vector<int64_t> marks_in(SizeRange range, int coarseness) {
  const int64_t first = std::min(std::max<int64_t>(range.min, 1), range.max);
  std::vector<int64_t> marks = {range.max};
  if (coarseness > 32) return marks;
  for (int64_t mark = 1; mark < range.max;) {
    if (mark > first) marks.push_back(mark);
    const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(mark)));
    if (coarseness >= 2) {
      mark <<= std::max(coarseness - 1, mark < 16 ? 2 : 1);
    } else {
      mark = mark < 4 ? 4 : mark + std::max(std::min<int64_t>(mark, 8), octave >> (2 - coarseness));
    }
  }
  // A narrow range needs no second point.
  if (first < range.max && first * 8 <= range.max * 7) marks.push_back(first);
  std::ranges::sort(marks);
  return marks;
}

// The finest marks from `coarseness` on that make at most `limit` points.
std::vector<std::vector<int64_t>> axes_within(const Box& box, int coarseness, size_t limit) {
  for (;; ++coarseness) {
    std::vector<std::vector<int64_t>> axes;
    double points = 1;
    for (const SizeRange& range : box) {
      axes.push_back(marks_in(range, coarseness));
      points *= static_cast<double>(axes.back().size());
    }
    if (points <= static_cast<double>(limit)) return axes;
  }
}

}  // namespace

std::vector<Cell> grid_over(const Box& box, int level) {
  if (level == 0) return {{box, highest_corner(box), true}};
  const auto anchors = axes_within(box, level == 1 ? 3 : 2, kMaxAnchors);
  const auto axes = level == 1 ? anchors : axes_within(box, 0, kMaxCells);
  std::vector<Cell> cells = {{{}, {}, true}};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    std::vector<Cell> extended;
    for (const Cell& cell : cells) {
      int64_t low = box[axis].min;
      for (int64_t mark : axes[axis]) {
        Cell& part = extended.emplace_back(cell);
        part.box.push_back({low, mark});
        part.point.push_back(mark);
        part.is_anchor &= std::ranges::count(anchors[axis], mark) > 0;
        low = mark + 1;
      }
    }
    cells = std::move(extended);
  }
  return cells;
}

std::vector<SizePoint> adjacent_points(const std::vector<Cell>& cells, const SizePoint& point) {
  std::vector<SizePoint> adjacent;
  for (size_t axis = 0; axis < point.size(); ++axis) {
    std::set<SizePoint> line;
    for (const Cell& cell : cells) {
      SizePoint moved = point;
      moved[axis] = cell.point[axis];
      if (moved == cell.point && moved != point) line.insert(moved);
    }
    const auto above = line.upper_bound(point);
    if (above != line.end()) adjacent.push_back(*above);
    if (above != line.begin()) adjacent.push_back(*std::prev(above));
  }
  return adjacent;
}

double distance(const SizePoint& a, const SizePoint& b) {
  double octaves = 0;
  for (size_t i = 0; i < a.size(); ++i) octaves += std::abs(std::log2((a[i] + 0.5) / (b[i] + 0.5)));
  return octaves;
}

std::vector<SizePoint> check_points(const Box& box, const std::vector<int64_t>& multiples) {
  SizePoint low;
  SizePoint awkward;
  SizePoint high;
  for (size_t i = 0; i < box.size(); ++i) {
    const int64_t multiple = i < multiples.size() ? std::max<int64_t>(multiples[i], 1) : 1;
    const int64_t first = (box[i].min + multiple - 1) / multiple;
    const int64_t last = box[i].max / multiple;
    if (first > last) return {};
    low.push_back(first * multiple);
    awkward.push_back(std::min((first + (last - first) * 3 / 7) | 1, last) * multiple);
    high.push_back(last * multiple);
  }
  std::vector<SizePoint> points = {high, awkward, low};
  points.erase(std::unique(points.begin(), points.end()), points.end());
  return points;
}

SizePoint small_awkward_point(const Box& box) {
  // A few free sizes can afford to pass a tile's edge. Earlier sizes are larger, for the sake of `n - w + 1`.
  const auto ranged = std::ranges::count_if(box, [](const SizeRange& range) { return !range.is_fixed(); });
  const int64_t smallest = ranged == box.size() && ranged <= 3 ? 131 : 3;
  SizePoint point;
  int64_t later = ranged;
  for (const SizeRange& range : box) {
    if (!range.is_fixed()) --later;
    point.push_back(std::clamp(smallest + 2 * later, range.min, range.max));
  }
  return point;
}

}  // namespace tilewright::tuner
