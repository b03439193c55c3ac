#include "tuner/session/choose.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/measure/statistics.h"
#include "tuner/measure/timing.h"
#include "tuner/search/team.h"

namespace tilewright::tuner {
namespace {

// Shares of the budget.
constexpr double kHeatsEnd = 0.88;
constexpr double kHeatsEndForATeam = 0.7;
constexpr double kTryoutsEnd = 0.91;
constexpr double kFinalsEnd = 0.97;
constexpr double kLongContest = 0.8;  // Seconds.
// Ratios of times.
constexpr double kContender = 1.06;    // To the third fastest. The search's times are good to about this.
constexpr double kOutsider = 1.5;      // To the fastest: beyond any luck.
constexpr double kUncontested = 1.02;  // The least that a kernel outside the contest is taken to lose.
constexpr size_t kFromEachCell = 2;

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

  // Empty where a kernel has been disqualified on the way.
  std::vector<Region> regions() {
    std::vector<Times> entries;
    for (const Cell& cell : cells_) entries.push_back(session_.standings(cell));
    const std::vector<Times> heats = rate_all(entries, true);
    std::set<Config> finalists;
    for (const Times& times : heats) {
      if (times.empty()) return {};
      for (const Config& config : fastest(times, kFromEachCell)) finalists.insert(config);
    }
    if (session_.cells.size() == 1) return assign(fastest(heats[0], 1));

    Forecast forecast(session_.kernels.candidates(), cells_, {finalists.begin(), finalists.end()}, entries, heats);
    const std::vector<size_t> team = pick_team(forecast, session_.job.max_kernels, tryouts());
    const std::vector<size_t> choices = share_out(finals(forecast, team), team);
    std::vector<Config> configs;
    for (size_t kernel : choices) {
      configs.push_back(forecast.kernels()[kernel]);
      if (session_.referee.is_disqualified(session_.kernels, configs.back())) return {};
    }
    return assign(configs);
  }

  bool has_cells() const { return !cells_.empty(); }

 private:
  size_t nearest_to(const Cell& cell) const {
    const auto remoteness = [&](const Cell& other) { return distance(cell.point, other.point); };
    return std::ranges::min_element(cells_, {}, remoteness) - cells_.begin();
  }

  Tryouts tryouts() {
    const auto may_recruit = [this](const Config& config) {
      return session_.job.level == 2 && session_.job.allows(config);
    };
    const auto time = [this](const Config& config, const SizePoint& point, double rival_us) {
      session_.log_progress("choosing the kernels");
      return session_.referee.time(session_.kernels, config, point, rival_us);
    };
    return {may_recruit, [this](const Config& config) { session_.kernels.request(config); }, time,
            [this] { return session_.has_spent(kTryoutsEnd); }};
  }

  // The team's members meet in turns wherever they have run.
  Slowdowns finals(const Forecast& forecast, const std::vector<size_t>& team) {
    std::vector<Times> entries;
    for (const Cell& cell : cells_) {
      const Times all = session_.standings(cell);
      Times& times = entries.emplace_back();
      for (size_t kernel : team) {
        if (const auto found = all.find(forecast.kernels()[kernel]); found != all.end()) times.insert(*found);
      }
    }
    const std::vector<Times> results = rate_all(entries, false);
    Slowdowns slowdowns = forecast.slowdowns(kDoubt);
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      if (results[cell].empty()) continue;
      const Config winner = winner_of(results[cell]);
      const double level = slowdowns[std::ranges::find(forecast.kernels(), winner) - forecast.kernels().begin()][cell];
      for (size_t kernel : team) {
        const auto found = results[cell].find(forecast.kernels()[kernel]);
        if (found != results[cell].end()) slowdowns[kernel][cell] = level * found->second;
      }
    }
    return slowdowns;
  }

  // As many as the budget leaves room for, up to the share `end`.
  int turns_for(double seconds_per_turn, double end) const {
    const double left = session_.seconds_left(end);
    if (session_.cells.size() > 1) return left < seconds_per_turn ? 0 : std::min(left / seconds_per_turn, 4.0);
    const double affordable = std::min(left, std::max(kLongContest, 5 * seconds_per_turn)) / seconds_per_turn;
    // One short contest of quick kernels is worth a moment past the budget.
    return static_cast<int>(std::clamp(affordable, 3 * seconds_per_turn < kLongContest ? 3.0 : 0.0, 15.0));
  }

  // The heats find each cell's winner, and the finals compare the kernels that the table keeps.
  std::vector<Times> rate_all(const std::vector<Times>& entries, bool are_heats) {
    std::vector<std::vector<Config>> fields;
    std::vector<double> seconds_per_turn(cells_.size());
    for (size_t i = 0; i < cells_.size(); ++i) {
      fields.push_back(contenders_among(entries[i], session_.cells.size() == 1 ? 8 : 3));
      for (const Config& config : fields[i]) seconds_per_turn[i] += seconds_of_a_turn(entries[i].at(config));
    }
    const double heats_end = session_.needs_a_team() ? kHeatsEndForATeam : kHeatsEnd;
    const double end = are_heats && session_.cells.size() > 1 ? heats_end : kFinalsEnd;
    std::vector<Times> rated(cells_.size());
    for (size_t i = 0; i < cells_.size(); ++i) {
      if (fields[i].empty()) continue;
      const double still_to_time = std::reduce(seconds_per_turn.begin() + i, seconds_per_turn.end());
      // Without a rival a contest only refines the stored time, which is not worth it for each piece of a model, or
      // past the budget.
      const bool is_idle = fields[i].size() == 1 && (session_.job.is_piece() || session_.has_spent(1));
      rated[i] = rate(cells_[i], entries[i], fields[i], is_idle ? 0 : turns_for(still_to_time, end));
    }
    return rated;
  }

  // Times the contenders in turns. The others keep the search's times, but never rank above the contest's winner.
  // The results are relative to the fastest.
  Times rate(const Cell& cell, const Times& times, const std::vector<Config>& contenders, int turns) {
    const auto timings = session_.referee.contest(session_.kernels, contenders, cell.point, turns);
    session_.log_progress("timing the finalists");

    Times finals;
    std::vector<double> drifts;
    for (const auto& [config, timing] : timings) {
      finals[config] = dependable_time(timing);
      drifts.push_back(timing.p50 / std::max(times.at(config), kInstant));
    }
    const double drift = finals.empty() ? 1 : summarise(drifts).p50;
    const double floor = finals.empty() ? 0 : kUncontested * best_of(finals);
    Times slowdowns;
    for (const auto& [config, time] : times) {
      if (session_.referee.is_disqualified(session_.kernels, config)) continue;
      const bool was_contender = finals.contains(config);
      slowdowns[config] = std::max(was_contender ? finals.at(config) : std::max(drift * time, floor), kInstant);
      session_.best_times[cell.point][config] = was_contender ? timings.at(config).p50 : time;
    }
    if (slowdowns.empty()) return {};
    const double least = best_of(slowdowns);
    for (auto& [config, slowdown] : slowdowns) slowdown /= least;
    return slowdowns;
  }

  // Of the measured cells around, the one whose kernel is forecast to be fastest here. The nearest alone would not do:
  // a kernel that just fills its waves there may need one more here.
  size_t lender_to(const Cell& cell, const std::vector<Config>& choices) const {
    const size_t nearest = nearest_to(cell);
    if (cells_[nearest].point == cell.point || !is_legal(session_.job.problem.op, cell.point)) return nearest;
    const Candidates& candidates = session_.kernels.candidates();
    const auto forecast = [&](size_t lender) -> double {
      const Times times = session_.standings(cells_[lender]);
      const Config& config = choices[lender];
      if (!times.contains(config)) return INFINITY;
      return times.at(config) * candidates.estimate(config, cell.point) /
             std::max(candidates.estimate(config, cells_[lender].point), kInstant);
    };
    std::vector<size_t> lenders = {nearest};
    for (const SizePoint& point : adjacent_points(cells_, cell.point))
      lenders.push_back(std::ranges::find(cells_, point, &Cell::point) - cells_.begin());
    return std::ranges::min(lenders, {}, forecast);
  }

  std::vector<Region> assign(const std::vector<Config>& choices) const {
    std::vector<Region> regions;
    for (const Cell& cell : session_.grid) regions.push_back({cell.box, choices[lender_to(cell, choices)]});
    return join_regions(std::move(regions));
  }

  Session& session_;
  std::vector<Cell> cells_;  // Those where a kernel has passed.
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
