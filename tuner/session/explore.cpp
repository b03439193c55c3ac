// Runs the searches of all cells in rounds, so that a round's kernels compile together and winners spread.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>

#include "compiler/error.h"
#include "tuner/measure/devices.h"
#include "tuner/search/search.h"
#include "tuner/session/session.h"

namespace tilewright::tuner {
namespace {

// Shares of the budget.
constexpr double kAnchorsEnd = 0.6;
constexpr double kSearchEnd = 0.8;
constexpr size_t kStoredHints = 3;
constexpr size_t kHintsFromEachSide = 2;

struct Lane {
  const Cell* cell;
  Search search;
  std::vector<Config> stored_hints;
};

struct Proposal {
  Lane* lane;
  Config config;
};

// The winners of the nearest shapes that the database holds, where they are legal for this problem too.
std::vector<Config> stored_hints(const Session& session, const SizePoint& point) {
  std::multimap<double, Config> by_distance;
  for (const auto& [shape, config] : session.workshop.store.other_winners(session.tuning)) {
    by_distance.emplace(distance(point, highest_corner(bind_sizes(session.job.problem.op.sizes, parse_shape(shape)))),
                        config);
  }
  std::vector<Config> hints;
  for (auto next = by_distance.begin(); next != by_distance.end() && hints.size() < kStoredHints; ++next) {
    try {
      const Config hint = session.kernels.candidates().complete(next->second);
      if (std::ranges::count(hints, hint) == 0) hints.push_back(hint);
    } catch (const UserError& error) {
      spdlog::debug("the winner at a nearby shape does not apply: {}", error.what());
    }
  }
  return hints;
}

class Explorer {
 public:
  explicit Explorer(Session& session) : session_(session) {}

  void search(bool anchors, double end) {
    const Job& job = session_.job;
    const Effort effort = !anchors ? Effort::Brief : job.is_exhaustive ? Effort::Exhaustive : Effort::Normal;
    const size_t first = lanes_.size();
    // The largest sizes first: they cost users the most.
    for (auto cell = session_.cells.rbegin(); cell != session_.cells.rend() && !must_stop(end); ++cell) {
      if (cell->is_anchor != anchors) continue;
      const std::vector<Config> hints = stored_hints(session_, cell->point);
      for (const Config& restriction : job.restrictions) {
        lanes_.push_back({&*cell, {session_.kernels.candidates(), cell->point, job.level, effort, restriction}, hints});
      }
    }
    // With several searches, a first round of one each gives them all a kernel soon.
    for (bool is_first = true; !must_stop(end); is_first = false) {
      const std::vector<Proposal> round = propose(first, is_first && lanes_.size() > 1);
      if (round.empty()) break;
      run(round, end);
    }
    session_.kernels.cancel_requests();
  }

 private:
  bool must_stop(double end) const { return has_passed_ && session_.has_spent(end); }

  std::vector<Config> hints_for(const Lane& lane) const {
    std::vector<Cell> anchors = session_.cells;
    std::erase_if(anchors, [](const Cell& cell) { return !cell.is_anchor; });
    std::vector<SizePoint> nearby = adjacent_points(anchors, lane.cell->point);
    std::ranges::move(adjacent_points(session_.cells, lane.cell->point), std::back_inserter(nearby));
    std::vector<Config> hints = lane.stored_hints;
    for (const Lane& other : lanes_) {
      if (std::ranges::count(nearby, other.cell->point) == 0) continue;
      std::ranges::move(other.search.leaders(kHintsFromEachSide), std::back_inserter(hints));
    }
    return hints;
  }

  std::vector<Proposal> propose(size_t first_lane, bool one_each) {
    std::vector<Proposal> round;
    size_t active = 0;
    for (size_t i = first_lane; i < lanes_.size(); ++i) {
      Lane& lane = lanes_[i];
      const size_t most = lane.search.round_size();
      const size_t share = std::clamp<size_t>(2 * most / active_lanes_, most / 8 + 4, most);
      const std::vector<Config> configs = lane.search.propose(one_each ? 1 : share, hints_for(lane));
      for (const Config& config : configs) round.push_back({&lane, config});
      active += configs.empty() ? 0 : 1;
    }
    active_lanes_ = std::max<size_t>(active, 1);
    return round;
  }

  void run(const std::vector<Proposal>& round, double end) {
    Kernels& kernels = session_.kernels;
    const CompilePool& pool = session_.workshop.pool;
    // The host compiles and measures by turns, a few kernels at a time. A GPU measures while all the rest compile.
    const bool is_host = session_.workshop.worker.device() == kHost;
    size_t requested = 0;
    for (size_t i = 0; i < round.size() && !must_stop(end); ++i) {
      if (requested == i) {
        const size_t window = !is_host ? SIZE_MAX : pool.thread_count() * (session_.job.budget ? 1 : 4);
        for (; requested < round.size() && (requested == i || pool.unfinished() < window); ++requested) {
          const auto& [lane, config] = round[requested];
          if (!session_.referee.has_verdict(kernels, config, lane->cell->point)) kernels.request(config);
        }
      }
      const auto& [lane, config] = round[i];
      const std::optional<double> time =
          session_.referee.time(kernels, config, lane->cell->point, lane->search.best_time());
      lane->search.report(config, time);
      has_passed_ |= time.has_value();
      session_.visited.insert(lane->cell->point);
      session_.log_progress("searching");
    }
  }

  Session& session_;
  std::deque<Lane> lanes_;
  size_t active_lanes_ = 1;
  bool has_passed_ = false;
};

}  // namespace

void explore(Session& session) {
  Explorer explorer(session);
  explorer.search(true, std::ranges::all_of(session.cells, &Cell::is_anchor) ? kSearchEnd : kAnchorsEnd);
  explorer.search(false, kSearchEnd);
}

}  // namespace tilewright::tuner
