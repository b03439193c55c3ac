#include "tuner/search/cuts.h"

#include <algorithm>
#include <bit>
#include <map>

namespace tilewright::tuner {
namespace {

constexpr double kWorthACut = 1.03;
constexpr uint64_t kMostProbes = 32;
constexpr int64_t kFinestStep = 8;  // Tiles come in multiples of this.

}  // namespace

std::optional<Cut> best_cut(const Cell& cell, const std::function<double(const SizePoint&)>& regret) {
  std::optional<Cut> best;
  for (size_t axis = 0; axis < cell.box.size(); ++axis) {
    const auto [low, high] = cell.box[axis];
    const auto step = std::max<int64_t>(kFinestStep, std::bit_ceil((high - low + 1) / kMostProbes));
    std::map<int64_t, double> regrets;
    double worst = 1;
    for (SizePoint point = cell.point; (point[axis] = (point[axis] - 1) / step * step) >= std::max<int64_t>(low, 1);) {
      worst = std::max(worst, regrets[point[axis]] = regret(point));
    }
    if (worst < kWorthACut || (best && worst <= best->regret)) continue;
    // At the top of a step, or where a slope has come half way.
    const auto last = std::find_if(regrets.rbegin(), regrets.rend(),
                                   [&](const auto& probe) { return probe.second >= (1 + worst) / 2; });
    best = {axis, last->first, worst};
  }
  return best;
}

Cell cut_off(Cell& cell, const Cut& cut) {
  Cell lower{cell.box, cell.point};
  lower.point[cut.axis] = lower.box[cut.axis].max = cut.last;
  cell.box[cut.axis].min = cut.last + 1;
  return lower;
}

}  // namespace tilewright::tuner
