#include "tuner/session/subdivide.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/reference/parallel.h"
#include "tuner/search/cuts.h"
#include "tuner/search/regret.h"

namespace tilewright::tuner {
namespace {

constexpr size_t kMostCuts = 16;

}  // namespace

std::map<SizePoint, Config> subdivide(Session& session, double end) {
  const Activity activity("subdividing");
  Standings standings;
  for (const Cell& cell : session.cells) {
    if (Times times = session.standings(cell); !times.empty()) standings[cell.point] = std::move(times);
  }
  std::vector<std::optional<Cut>> cuts(session.cells.size());
  std::vector<Config> rivals(cuts.size());
  reference::parallel_for(std::ssize(cuts), 1, [&](int64_t i, int64_t /*end*/) {
    const Cell& cell = session.cells[i];
    if (!standings.contains(cell.point) || session.has_spent(end)) return;
    const Regret regret(cell.point, standings, session.kernels.candidates());
    cuts[i] = best_cut(
        cell, [&](const SizePoint& point) { return is_legal(session.job.problem.op, point) ? regret.at(point) : 1; });
    if (!cuts[i]) return;
    Cell upper = cell;
    rivals[i] = regret.best_at(cut_off(upper, *cuts[i]).point);
  });
  std::multimap<double, size_t, std::greater<>> by_regret;
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (cuts[i]) by_regret.emplace(cuts[i]->regret, i);
  }

  std::map<SizePoint, Config> added;
  for (auto next = by_regret.begin(); next != by_regret.end() && added.size() < kMostCuts; ++next) {
    const auto [regret, i] = *next;
    const Cell lower = cut_off(session.cells[i], *cuts[i]);
    *std::ranges::find(session.grid, session.cells[i].point, &Cell::point) = session.cells[i];
    session.grid.push_back(lower);
    session.cells.push_back(lower);
    added[lower.point] = rivals[i];
    spdlog::debug("a new cell ends at {}, where {:.1f}% may be gained",
                  shape_text(session.job.problem.op.sizes, lower.point), 100 * (regret - 1));
  }
  for (std::vector<Cell>* cells : {&session.grid, &session.cells}) std::ranges::sort(*cells, {}, &Cell::point);
  return added;
}

}  // namespace tilewright::tuner
