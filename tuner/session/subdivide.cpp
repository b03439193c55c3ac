#include "tuner/session/subdivide.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/reference/parallel.h"
#include "tuner/search/cuts.h"

namespace tilewright::tuner {
namespace {

constexpr size_t kMostCuts = 16;
constexpr size_t kOwnRivals = 4;
constexpr double kReachInOctaves = 1.5;  // Of another cell's winner.

using Standings = std::map<SizePoint, Times>;

// The cell's fastest kernels, the winners around it and its winner's neighbours, each with its time over its estimate.
std::map<Config, double> rivals_of(const Cell& cell, const Standings& standings, const Candidates& candidates) {
  std::multimap<double, const Standings::value_type*> by_distance;
  for (const auto& entry : standings) by_distance.emplace(distance(entry.first, cell.point), &entry);
  std::vector<Config> configs = fastest(standings.at(cell.point), kOwnRivals);
  for (const auto& [octaves, entry] : by_distance) {
    if (octaves <= kReachInOctaves) configs.push_back(winner_of(entry->second));
  }
  std::map<Config, double> scales;
  for (const Config& config : configs) {
    const auto has_run = [&](const auto& other) { return other.second->second.contains(config); };
    const auto& [point, times] = *std::ranges::find_if(by_distance, has_run)->second;
    scales[config] = times.at(config) / candidates.estimate(config, point);
  }
  const Config& winner = configs[0];
  for (const Config& near : candidates.neighbours(winner, cell.point)) scales.emplace(near, scales.at(winner));
  // None is taken to win at the cell's own point: only the steps below it count.
  for (auto& [config, scale] : scales) {
    scale = std::max(scale, standings.at(cell.point).at(winner) / candidates.estimate(config, cell.point));
  }
  return scales;
}

std::optional<Cut> cut_for(const Cell& cell, const Standings& standings, const Session& session) {
  if (!standings.contains(cell.point)) return std::nullopt;
  const Candidates& candidates = session.kernels.candidates();
  const std::map<Config, double> rivals = rivals_of(cell, standings, candidates);
  const Config winner = winner_of(standings.at(cell.point));
  return best_cut(cell, [&](const SizePoint& point) {
    if (!is_legal(session.job.problem.op, point)) return 1.0;
    const double own = rivals.at(winner) * candidates.estimate(winner, point);
    double regret = 1;
    for (const auto& [rival, scale] : rivals)
      regret = std::max(regret, own / (scale * candidates.estimate(rival, point)));
    return regret;
  });
}

}  // namespace

std::vector<SizePoint> subdivide(Session& session) {
  const Activity activity("subdividing");
  Standings standings;
  for (const Cell& cell : session.cells) {
    if (Times times = session.standings(cell); !times.empty()) standings[cell.point] = std::move(times);
  }
  std::vector<std::optional<Cut>> cuts(session.cells.size());
  reference::parallel_for(std::ssize(cuts), 1,
                          [&](int64_t i, int64_t /*end*/) { cuts[i] = cut_for(session.cells[i], standings, session); });
  std::multimap<double, size_t, std::greater<>> by_regret;
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (cuts[i]) by_regret.emplace(cuts[i]->regret, i);
  }

  std::vector<SizePoint> added;
  for (auto next = by_regret.begin(); next != by_regret.end() && added.size() < kMostCuts; ++next) {
    const auto [regret, i] = *next;
    const Cell lower = cut_off(session.cells[i], *cuts[i]);
    *std::ranges::find(session.grid, session.cells[i].point, &Cell::point) = session.cells[i];
    session.grid.push_back(lower);
    session.cells.push_back(lower);
    added.push_back(lower.point);
    spdlog::debug("a new cell ends at {}, where {:.1f}% may be gained",
                  shape_text(session.job.problem.op.sizes, lower.point), 100 * (regret - 1));
  }
  for (std::vector<Cell>* cells : {&session.grid, &session.cells}) std::ranges::sort(*cells, {}, &Cell::point);
  return added;
}

}  // namespace tilewright::tuner
