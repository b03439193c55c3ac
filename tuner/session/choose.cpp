// From the search's times to a dispatch table.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/measure/statistics.h"
#include "tuner/measure/timing.h"
#include "tuner/session/session.h"

namespace tilewright::tuner {
namespace {

// Shares of the budget.
constexpr double kHeatsEnd = 0.81;
constexpr double kSpreadEnd = 0.89;
constexpr double kFinalsEnd = 0.97;
constexpr double kLongContest = 0.8;  // Seconds.
constexpr double kInstant = 1e-3;     // Microseconds: an empty problem may measure 0.
// Ratios of times.
constexpr double kContender = 1.06;       // To the third fastest. The search's times are good to about this.
constexpr double kOutsider = 1.5;         // To the fastest: beyond any luck.
constexpr double kUncontested = 1.02;     // The least that a kernel outside the contest is taken to lose.
constexpr double kFirstTolerance = 1.01;  // What a cell may lose for the sake of fewer kernels.
constexpr double kFirstReach = 1.15;      // A kernel is tried at the next cell if it is within this of the best here.
constexpr int kLoosenings = 50;

std::vector<Config> contenders_among(const Times& times, size_t most) {
  std::vector<Config> contenders = fastest(times, most);
  if (contenders.empty()) return {};
  // One lucky time, from a moment of high clocks, must not shut the others out.
  const double third = times.at(contenders[std::min<size_t>(2, contenders.size() - 1)]);
  const double cutoff = std::min(kContender * third, kOutsider * times.at(contenders[0]));
  std::erase_if(contenders, [&](const Config& config) { return times.at(config) > cutoff; });
  return contenders;
}

class Chooser {
 public:
  explicit Chooser(Session& session) : session_(session) {
    const auto has_times = [&](const Cell& cell) { return !session.standings(cell).empty(); };
    std::ranges::copy_if(session.cells, std::back_inserter(cells_), has_times);
    // Where every candidate failed, a nearby winner may serve, or else the variant without preconditions.
    for (const Cell& cell : session.cells) {
      if (!session.visited.contains(cell.point) || has_times(cell)) continue;
      std::vector<Config> stand_ins;
      if (!cells_.empty()) stand_ins = fastest(session.standings(cells_[nearest_to(cell)]), 1);
      stand_ins.push_back(session.general);
      for (const Config& config : stand_ins) {
        if (session.referee.time(session.kernels, config, cell.point, 0)) break;
      }
    }
    cells_.clear();
    std::ranges::copy_if(session.cells, std::back_inserter(cells_), has_times);
  }

  // Empty where a contest has disqualified all of a cell's kernels.
  std::vector<Region> regions() {
    std::vector<Slowdowns> rated = rate_all([&](const Cell& cell) { return session_.standings(cell); }, true);
    if (rated.empty()) return {};
    if (session_.cells.size() == 1) return assign(fastest(rated[0], 1));
    for (const Slowdowns& slowdowns : rated) winners_.insert(fastest(slowdowns, 1)[0]);
    std::vector<Config> choices;
    double reach = 0;
    for (int step = 0; step < kLoosenings; ++step) {
      const double tolerance = 1 + (kFirstTolerance - 1) * std::pow(1.25, step);
      if (tolerance > reach) {
        reach = std::max(kFirstReach, tolerance * tolerance);
        // The nearest rivals first, in case the budget runs out.
        for (double share : {0.2, 0.5, 1.0}) spread(1 + share * (reach - 1));
        rated = rate_all([&](const Cell& cell) { return winners_at(cell); }, false);
        if (rated.empty()) return {};
      }
      choices = cover(rated, tolerance);
      if (std::set(choices.begin(), choices.end()).size() > session_.job.max_kernels) continue;
      if (step > 0) choices = improve_cover(rated, choices, session_.job.max_kernels);
      break;
    }
    return assign(choices);
  }

  bool has_cells() const { return !cells_.empty(); }

 private:
  size_t nearest_to(const Cell& cell) const {
    const auto remoteness = [&](const Cell& other) { return distance(cell.point, other.point); };
    return std::ranges::min_element(cells_, {}, remoteness) - cells_.begin();
  }

  Times winners_at(const Cell& cell) {
    Times times = session_.standings(cell);
    std::erase_if(times, [&](const auto& entry) { return !winners_.contains(entry.first); });
    return times;
  }

  // As many as the budget leaves room for, up to the share `end`.
  int turns_for(double seconds_per_turn, double end) const {
    const double left = session_.seconds_left(end);
    if (session_.cells.size() > 1) return left < seconds_per_turn ? 0 : std::min(left / seconds_per_turn, 3.0);
    const double affordable = std::min(left, std::max(kLongContest, 5 * seconds_per_turn)) / seconds_per_turn;
    // One short contest of quick kernels is worth a moment past the budget.
    return static_cast<int>(std::clamp(affordable, 3 * seconds_per_turn < kLongContest ? 3.0 : 0.0, 15.0));
  }

  // The heats find each cell's winner, and the finals compare the winners. Empty where a cell is left without a kernel.
  std::vector<Slowdowns> rate_all(const std::function<Times(const Cell&)>& entries_at, bool are_heats) {
    const auto field_of = [&](const Cell& cell, const Times& times) {
      return contenders_among(times, !are_heats ? 6 : cell.is_anchor ? 8 : 3);
    };
    std::vector<double> seconds_per_turn;
    for (const Cell& cell : cells_) {
      const Times times = entries_at(cell);
      double& seconds = seconds_per_turn.emplace_back();
      for (const Config& config : field_of(cell, times)) seconds += seconds_of_a_turn(times.at(config));
    }
    const double end = are_heats && session_.cells.size() > 1 ? kHeatsEnd : kFinalsEnd;
    std::vector<Slowdowns> rated;
    for (size_t i = 0; i < cells_.size(); ++i) {
      const Times times = entries_at(cells_[i]);
      if (times.empty()) return {};
      const int turns = turns_for(std::reduce(seconds_per_turn.begin() + i, seconds_per_turn.end()), end);
      if (rated.emplace_back(rate(cells_[i], times, field_of(cells_[i], times), turns)).empty()) return {};
    }
    return rated;
  }

  // Times the contenders in turns. The others keep the search's times, but never rank above the contest's winner.
  Slowdowns rate(const Cell& cell, const Times& times, const std::vector<Config>& contenders, int turns) {
    const Times finals = session_.referee.contest(session_.kernels, contenders, cell.point, turns);
    session_.log_progress("timing the finalists");

    std::vector<double> drifts;
    for (const auto& [config, time] : finals) drifts.push_back(time / std::max(times.at(config), kInstant));
    const double drift = finals.empty() ? 1 : summarise(drifts).p50;
    const double floor = finals.empty() ? 0 : kUncontested * finals.at(fastest(finals, 1)[0]);
    Slowdowns slowdowns;
    for (const auto& [config, time] : times) {
      if (session_.referee.is_disqualified(session_.kernels, config)) continue;
      const bool was_contender = finals.contains(config);
      slowdowns[config] = std::max(was_contender ? finals.at(config) : std::max(drift * time, floor), kInstant);
      session_.best_times[cell.point][config] = was_contender ? finals.at(config) : time;
    }
    if (slowdowns.empty()) return {};
    const double least = slowdowns.at(fastest(slowdowns, 1)[0]);
    for (auto& [config, slowdown] : slowdowns) slowdown /= least;
    return slowdowns;
  }

  // Times each cell's winner at the cells around, and on outwards for as long as it stays within `reach` of the best.
  void spread(double reach) {
    std::set<std::pair<SizePoint, Config>> tried;
    for (bool is_growing = true; is_growing;) {
      is_growing = false;
      for (const Cell& cell : cells_) {
        const Times times = winners_at(cell);
        const double limit = times.empty() ? 0 : reach * times.at(fastest(times, 1)[0]);
        for (const auto& [config, time] : times) {
          if (time > limit) continue;
          for (const SizePoint& point : adjacent_points(cells_, cell.point)) {
            if (session_.has_spent(kSpreadEnd)) return;
            if (!tried.emplace(point, config).second) continue;
            const Times there = session_.referee.standings(session_.kernels, point);
            session_.referee.time(session_.kernels, config, point, there.empty() ? 0 : there.at(fastest(there, 1)[0]));
            session_.log_progress("trying winners at nearby sizes");
            is_growing = true;
          }
        }
      }
    }
  }

  // A cell that was not measured takes the kernel of the nearest that was.
  std::vector<Region> assign(const std::vector<Config>& choices) const {
    std::vector<Region> regions;
    for (const Cell& cell : session_.grid) regions.push_back({cell.box, choices[nearest_to(cell)]});
    return join_regions(std::move(regions));
  }

  Session& session_;
  std::vector<Cell> cells_;  // Those where a kernel has passed.
  std::set<Config> winners_;
};

}  // namespace

std::vector<Region> choose(Session& session) {
  const Activity activity("choosing");
  while (true) {
    Chooser chooser(session);
    if (!chooser.has_cells()) return {};
    if (std::vector<Region> regions = chooser.regions(); !regions.empty()) return regions;
  }
}

}  // namespace tilewright::tuner
