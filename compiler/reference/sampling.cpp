#include "compiler/reference/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "compiler/reference/random_bits.h"

namespace tilewright::reference {
namespace {

// Just before or just after a border of tiles of some likely size, often the last border.
int64_t near_tile_border(int64_t extent, RandomStream& random) {
  const int64_t tile = (random.below(4) == 0 ? 6 : 2) << random.below(9);
  if (tile >= extent) return random.below(extent);
  const int64_t borders = (extent - 1) / tile;
  return (random.below(2) ? borders : 1 + random.below(borders)) * tile - random.below(2);
}

int64_t any_coordinate(int64_t extent, RandomStream& random) {
  switch (random.below(8)) {
    case 0: return random.below(2) * (extent - 1);
    case 1: return extent - 1 - random.below(std::min<int64_t>(extent, 16));
    case 2: return near_tile_border(extent, random);
    default: return random.below(extent);
  }
}

// The grid's lines along one axis: its ends, then tile borders and random places in turn.
int64_t grid_line(int64_t extent, int64_t line, uint64_t axis_seed) {
  if (line < 2) return line * (extent - 1);
  RandomStream random(random_bits(axis_seed, line));
  return line % 2 ? random.below(extent) : near_tile_border(extent, random);
}

std::vector<int64_t> all_positions(int64_t count) {
  std::vector<int64_t> positions(count);
  if (count < 2) return positions;
  positions[0] = count - 1;
  const int64_t stride = scattering_stride(count - 1);
  for (int64_t i = 2; i < count; ++i) positions[i] = (positions[i - 1] + stride) % (count - 1);
  return positions;
}

}  // namespace

int64_t scattering_stride(int64_t count) {
  auto stride = static_cast<int64_t>(static_cast<double>(count) * 0.6180339887);
  while (std::gcd(stride, count) > 1) ++stride;
  return stride;
}

std::vector<int64_t> neighbours_along(const std::vector<int64_t>& shape, size_t axis,
                                      const std::vector<int64_t>& positions, int64_t count, uint64_t seed) {
  const int64_t stride = std::reduce(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
  RandomStream random(random_bits(seed, axis));
  std::vector<int64_t> neighbours;
  for (int64_t position : positions) {
    const int64_t start = position - position / stride % shape[axis] * stride;
    for (int64_t i = 0; i < count; ++i) neighbours.push_back(start + any_coordinate(shape[axis], random) * stride);
  }
  return neighbours;
}

std::vector<int64_t> sample_positions(const std::vector<int64_t>& shape, int64_t most, uint64_t seed) {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  if (count <= most) return all_positions(count);

  std::vector<int64_t> positions;
  std::unordered_set<int64_t> taken;
  const auto take = [&](const auto& coordinate_on) {
    int64_t position = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + coordinate_on(axis);
    if (positions.size() < most && taken.insert(position).second) positions.push_back(position);
  };

  // The first needs about what any needs, even in a triangle.
  take([&](size_t axis) { return (shape[axis] - 1) / 2; });
  take([&](size_t axis) { return shape[axis] - 1; });
  for (int corner = 0; corner < 1 << shape.size() && corner < most / 4 + 1; ++corner) {
    take([&](size_t axis) { return (corner >> axis & 1) * (shape[axis] - 1); });
  }
  RandomStream random(seed);
  const auto long_axes = static_cast<double>(std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }));
  for (int64_t turn = 0; turn < most / 4; ++turn) {
    const auto lines = 2 + static_cast<int64_t>(std::pow(turn, 1 / long_axes));
    take([&](size_t axis) { return grid_line(shape[axis], random.below(lines), random_bits(seed, axis)); });
  }
  while (positions.size() < most) take([&](size_t axis) { return any_coordinate(shape[axis], random); });
  return positions;
}

}  // namespace tilewright::reference
