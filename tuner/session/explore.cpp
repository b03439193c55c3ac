#include "tuner/session/explore.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <list>
#include <thread>

#include "compiler/error.h"
#include "compiler/reference/parallel.h"
#include "compiler/waits.h"
#include "tuner/common/interrupts.h"
#include "tuner/input/shape.h"
#include "tuner/measure/devices.h"
#include "tuner/search/search.h"
#include "tuner/session/subdivide.h"

namespace tilewright::tuner {
namespace {

// Shares of the budget.
struct Ends {
  double anchors;
  double others;
  double search;
};
constexpr Ends kEndsForATeam{0.3, 0.5, 0.65};
constexpr Ends kEndsForWinners{0.25, 0.55, 0.82};
constexpr double kOnlyCellEnd = 0.88;
constexpr double kLeastTiming = 0.25;  // Of the first search's share.
constexpr int kSubdivisions = 2;
constexpr size_t kStoredHints = 3;
constexpr double kFarOctaves = 0.75;  // From here on, the lowest estimate is a better guess than a stored winner.
constexpr size_t kHintsFromEachSide = 2;
constexpr size_t kThreadsToSpare = 6;  // With fewer, kernels that may not be needed would hold up the search.

struct Lane {
  SizePoint point;
  Search search;
  std::vector<Config> first_hints;
  size_t unanswered = 0;
};

struct Proposal {
  Lane* lane;
  Config config;
};

// The winners of the nearest shapes that the database holds, where they are legal for this problem too.
std::vector<Config> stored_hints(const Session& session, const SizePoint& point) {
  std::multimap<double, Config> by_distance;
  for (const auto& [shape, config] : session.workshop.store.other_winners(session.tuning)) {
    by_distance.emplace(distance(point, highest_corner(parse_box(session.job.problem.op.sizes, shape))), config);
  }
  std::vector<Config> hints;
  // The first hint may be the only candidate that a short budget times.
  if (!by_distance.empty() && by_distance.begin()->first > kFarOctaves)
    hints = session.kernels.candidates().ranked(0, point);
  for (auto next = by_distance.begin(); next != by_distance.end() && hints.size() < kStoredHints; ++next) {
    try {
      const Config hint = session.kernels.candidates().complete(with_waits(next->second, {}));
      if (std::ranges::count(hints, hint) == 0) hints.push_back(hint);
    } catch (const UserError& error) {
      spdlog::debug("the winner at a nearby shape does not apply: {}", error.what());
    }
  }
  return hints;
}

class Explorer {
 public:
  Explorer(Session& session, std::function<void()> meanwhile)
      : session_(session),
        meanwhile_(std::move(meanwhile)),
        is_host_(session.workshop.worker.device() == kHost),
        threads_(session.workshop.pool.thread_count()) {}

  void search(const std::vector<SizePoint>& points, Effort effort, double end) {
    if (points.empty() || must_stop(end)) return;
    open_lanes(points, effort, end);
    while (!must_stop(end)) {
      stop_if_interrupted();
      if (!is_late(end)) top_up();
      if (meanwhile_) std::exchange(meanwhile_, {})();
      if (queue_.empty()) break;
      if (const auto next = next_ready(); next != queue_.end()) {
        judge(next);
      } else {
        const Activity activity(kWaitingForCompilers);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
    for (const auto& [lane, config] : std::exchange(queue_, {})) session_.kernels.cancel(config);
  }

  // Each point's kernel has the first turn there.
  void try_cuts(const std::map<SizePoint, Config>& cuts, double end) {
    std::vector<SizePoint> points;
    for (const auto& [point, config] : cuts) points.push_back(point);
    favourites_ = cuts;
    search(points, Effort::Brief, end);
  }

 private:
  using Queue = std::list<Proposal>;

  bool is_late(double end) const { return has_passed_ && session_.has_spent(end); }

  // Where preparing took most of the time, the candidates that compiled meanwhile still get a short turn.
  bool must_stop(double end) const {
    if (!is_late(end)) return false;
    const double timed_for = session_.clock.seconds() - first_passed_at_;
    return timed_for >= kLeastTiming * end * *session_.job.budget ||
           std::ranges::none_of(queue_, [&](const Proposal& next) { return is_ready(next); });
  }

  void open_lanes(const std::vector<SizePoint>& points, Effort effort, double end) {
    const Activity activity("ranking");
    const Job& job = session_.job;
    // The largest sizes first: they cost users the most.
    std::vector<std::pair<SizePoint, Config>> wanted;
    for (auto point = points.rbegin(); point != points.rend(); ++point) {
      for (const Config& restriction : job.restrictions) wanted.emplace_back(*point, restriction);
    }
    std::vector<std::optional<Search>> searches(wanted.size());
    reference::parallel_for(std::ssize(wanted), 1, [&](int64_t i, int64_t /*next*/) {
      stop_if_interrupted();
      // Ranking a long operator takes seconds at each point, and only the first is sure of a turn.
      if (wanted[i].first != points.back() && session_.has_spent(end)) return;
      searches[i].emplace(session_.kernels.candidates(), wanted[i].first, job.level, effort, wanted[i].second);
    });
    open_.clear();
    turn_ = 0;
    has_news_ = true;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!searches[i]) continue;
      const auto& [point, restriction] = wanted[i];
      Lane& lane = lanes_.emplace_back(Lane{point, std::move(*searches[i]), stored_hints(session_, point)});
      if (favourites_.contains(point)) lane.first_hints.insert(lane.first_hints.begin(), favourites_.at(point));
      open_.push_back(&lane);
      for (const Config& config : session_.referee.history(session_.kernels, point)) {
        if (config != session_.general && matches(config, restriction)) time(lane, config);
      }
    }
  }

  std::vector<Config> hints_for(const Lane& lane) const {
    std::vector<Cell> anchors = session_.cells;
    std::erase_if(anchors, [](const Cell& cell) { return !cell.is_anchor; });
    std::vector<SizePoint> nearby = adjacent_points(anchors, lane.point);
    std::ranges::move(adjacent_points(session_.cells, lane.point), std::back_inserter(nearby));
    std::vector<Config> hints = lane.first_hints;
    for (const Lane& other : lanes_) {
      if (std::ranges::count(nearby, other.point) == 0) continue;
      std::ranges::move(other.search.leaders(kHintsFromEachSide), std::back_inserter(hints));
    }
    return hints;
  }

  // How many proposals to add. The later one is made, the more its search knows, so the queue is kept short.
  size_t room() const {
    // The host compiles and measures by turns.
    if (is_host_) return queue_.empty() ? threads_ : 0;
    const size_t ready = std::ranges::count_if(queue_, [&](const Proposal& next) { return is_ready(next); });
    const size_t compiling = queue_.size() - ready;
    // The worker takes a while to start.
    const size_t enough = meanwhile_ ? 2 * threads_ : threads_ + threads_ / 4 + 1;
    return ready > threads_ / 2 || compiling > threads_ ? 0 : enough - compiling;
  }

  // The lanes take turns, until there is no room or none has more to propose.
  void top_up() {
    const size_t share = (room() + open_.size() - 1) / std::max<size_t>(open_.size(), 1);
    if (share == 0 || !has_news_) return;
    const Activity activity("proposing");
    for (size_t left = room(), silent = 0; left > 0;) {
      if (silent == open_.size()) return void(has_news_ = false);
      Lane& lane = *open_[turn_++ % open_.size()];
      const size_t count = std::min({share, left, lane.search.window() - lane.unanswered});
      const std::vector<Config> configs =
          count > 0 ? lane.search.propose(count, hints_for(lane)) : std::vector<Config>();
      for (const Config& config : configs) {
        if (!session_.referee.has_verdict(session_.kernels, config, lane.point)) session_.kernels.request(config);
        // Where the budget is short the first one wins, and its siblings would then compile past the end.
        if (!is_host_ && !has_passed_ && queue_.empty() && threads_ >= kThreadsToSpare)
          session_.request_siblings(config);
        queue_.push_back({&lane, config});
      }
      lane.unanswered += configs.size();
      left -= configs.size();
      silent = configs.empty() ? silent + 1 : 0;
    }
  }

  bool is_ready(const Proposal& proposal) const { return session_.kernels.is_ready(proposal.config); }

  Queue::iterator next_ready() {
    const auto ready = [&](const Proposal& proposal) { return is_ready(proposal); };
    if (is_host_) return std::ranges::all_of(queue_, ready) ? queue_.begin() : queue_.end();
    // However short the budget, the most promising candidate gets its turn.
    if (!has_passed_) return ready(queue_.front()) ? queue_.begin() : queue_.end();
    return std::ranges::find_if(queue_, ready);
  }

  void judge(Queue::iterator proposal) {
    time(*proposal->lane, proposal->config);
    --proposal->lane->unanswered;
    queue_.erase(proposal);
    session_.log_progress("searching");
  }

  void time(Lane& lane, const Config& config) {
    const SizePoint& point = lane.point;
    const std::optional<double> time = session_.referee.time(session_.kernels, config, point, lane.search.best_time());
    lane.search.report(config, time);
    if (!has_passed_) first_passed_at_ = session_.clock.seconds();
    has_passed_ |= time.has_value();
    has_news_ = true;
    session_.visited.insert(point);
  }

  Session& session_;
  std::function<void()> meanwhile_;
  bool is_host_;
  size_t threads_;
  std::map<SizePoint, Config> favourites_;
  std::list<Lane> lanes_;
  std::vector<Lane*> open_;
  size_t turn_ = 0;
  Queue queue_;
  bool has_passed_ = false;
  double first_passed_at_ = 0;
  bool has_news_ = true;  // Since the lanes last ran out of proposals.
};

}  // namespace

void explore(Session& session, const std::function<void()>& meanwhile) {
  std::vector<SizePoint> anchors;
  std::vector<SizePoint> others;
  for (const Cell& cell : session.cells) (cell.is_anchor ? anchors : others).push_back(cell.point);
  const Ends ends = session.needs_a_team() ? kEndsForATeam : kEndsForWinners;
  const double anchors_end = !others.empty() ? ends.anchors : anchors.size() > 1 ? ends.search : kOnlyCellEnd;
  Explorer explorer(session, meanwhile);
  explorer.search(anchors, session.job.is_exhaustive ? Effort::Exhaustive : Effort::Normal, anchors_end);
  explorer.search(others, Effort::Brief, ends.others);
  if (session.job.level < 2 || session.cells.size() == 1) return;
  for (int i = 0; i < kSubdivisions && !session.has_spent(ends.search); ++i) {
    explorer.try_cuts(subdivide(session, ends.search), ends.search);
  }
}

}  // namespace tilewright::tuner
