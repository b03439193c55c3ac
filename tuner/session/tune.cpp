// One job from start to finish: search, choose, check the winners over their intervals, store the table.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "tuner/failure.h"
#include "tuner/session/session.h"

namespace tilewright::tuner {
namespace {

// Spreading larger tensors out would take longer than the search.
constexpr double kMaxStridedBytes = 128 << 20;
constexpr size_t kUnroundedTries = 3;

bool is_failure(Status status) { return status != Status::Ok && status != Status::Inapplicable; }

RowId id_of(const Kernels& kernels, const Config& config) { return kernels.known().at(config).id; }

// At both ends of the box and at an awkward size between.
bool holds_over(Session& session, Kernels& kernels, const Config& config, const Box& box) {
  for (const SizePoint& point : check_points(box, kernels.size_multiples(config))) {
    if (!is_legal(session.job.problem.op, point)) continue;
    if (is_failure(session.referee.check(kernels, config, point, Layout::Dense))) return false;
    session.log_progress("checking the winners");
  }
  return kernels.code(config) && !session.referee.is_disqualified(kernels, config);
}

// On misaligned and strided tensors, and at small sizes where `box` has any, since it may be very slow.
bool holds_without_preconditions(Session& session, Kernels& kernels, const Config& general, const Box& box) {
  const ir::Operator& op = session.job.problem.op;
  SizePoint point = small_awkward_point(box);
  if (!is_legal(op, point)) point = session.cells.front().point;
  const Layout layout = parameter_bytes(op, point) <= kMaxStridedBytes ? Layout::Strided : Layout::Dense;
  return session.referee.check(kernels, general, point, layout) == Status::Ok;
}

// Where the winner takes only round sizes of the box, a good kernel for the sizes between.
std::optional<Config> for_unrounded_sizes(Session& session, const Region& region) {
  const auto takes_every_size = [&](const Config& config) {
    const std::vector<int64_t> multiples = session.kernels.size_multiples(config);
    return std::ranges::equal(region.box, multiples, [](const SizeRange& range, int64_t multiple) {
      return multiple <= 1 || (range.is_fixed() && range.min % multiple == 0);
    });
  };
  if (takes_every_size(region.config)) return std::nullopt;
  const std::vector<SizePoint> points = check_points(region.box, {});
  const SizePoint& awkward = points[std::min<size_t>(1, points.size() - 1)];
  if (!is_legal(session.job.problem.op, awkward)) return std::nullopt;
  std::vector<Config> configs = session.kernels.candidates().ranked(1, awkward);
  configs.resize(std::min(configs.size(), kUnroundedTries));
  for (const Config& config : configs) {
    if (takes_every_size(config) && holds_over(session, session.kernels, config, region.box)) return config;
  }
  return std::nullopt;
}

std::vector<Region> checked_regions(Session& session) {
  const auto holds = [&](const Region& region) {
    return holds_over(session, session.kernels, region.config, region.box);
  };
  while (true) {
    std::vector<Region> regions = choose(session);
    if (regions.empty()) {
      const std::string& failure = session.referee.first_failure();
      throw std::runtime_error(fmt::format("{}: no candidate passed; {}", session.job.title(),
                                           failure.empty() ? session.kernels.first_error() : failure));
    }
    if (std::ranges::all_of(regions, holds)) return regions;
  }
}

std::vector<IntervalRow> tuned_intervals(Session& session) {
  Kernels& kernels = session.kernels;
  const Config& general = session.general;
  const bool has_general = holds_without_preconditions(session, kernels, general, session.job.problem.sizes);
  if (!has_general) {
    spdlog::warn("{}: the variant for misaligned and strided tensors failed, so such calls will be refused{}",
                 session.job.title(), kernels.code(general) ? "" : ": " + kernels.first_error());
  }
  std::vector<IntervalRow> intervals;
  for (const Region& region : checked_regions(session)) {
    IntervalRow& interval = intervals.emplace_back(IntervalRow{region.box, {id_of(kernels, region.config)}});
    if (const auto between = for_unrounded_sizes(session, region))
      interval.variants.push_back(id_of(kernels, *between));
    if (has_general && !session.referee.is_disqualified(kernels, general) &&
        std::ranges::count(interval.variants, id_of(kernels, general)) == 0) {
      interval.variants.push_back(id_of(kernels, general));
    }
    for (const auto& [point, times] : session.best_times) {
      if (!contains(region.box, point) || !times.contains(region.config)) continue;
      interval.point = session.referee.point_id(point);
      interval.p50_us = times.at(region.config);
    }
  }
  return intervals;
}

// Kernels compiled for every size, for applications that opt in to sizes outside the tuned range. They are an extra, so
// their failure is only a warning.
class Fallback {
 public:
  explicit Fallback(Session& session) : session_(session) {
    const Job& job = session.job;
    if (!job.wants_fallback || job.problem.sizes.empty()) return;
    const Workshop& shop = session.workshop;
    or_warn([&] {
      kernels_.emplace(job, widest_box(job.problem.sizes.size()), shop.source, shop.store, shop.pool);
      choice_ = std::async(std::launch::async, fallback_configs, std::cref(job), std::cref(kernels_->candidates()));
    });
  }

  // Starts to compile them.
  void request() {
    if (choice_.valid()) or_warn([&] { configs_ = choice_.get(); });
    for (const Config& config : configs_) kernels_->request(config);
  }

  void append_to(std::vector<IntervalRow>& intervals) {
    request();
    if (configs_.empty()) return;
    const Job& job = session_.job;
    IntervalRow interval{widest_box(job.problem.sizes.size()), {}, false};
    Box small;
    for (const SizeRange& range : job.problem.sizes) small.push_back({0, range.max});
    const Config& quick = configs_.front();
    const bool is_quick_sound =
        configs_.size() > 1 &&
        session_.referee.check(*kernels_, quick, session_.cells.front().point, Layout::Dense) == Status::Ok;
    if (is_quick_sound) interval.variants.push_back(id_of(*kernels_, quick));
    if (holds_without_preconditions(session_, *kernels_, configs_.back(), small)) {
      interval.variants.push_back(id_of(*kernels_, configs_.back()));
    }
    if (interval.variants.empty()) {
      spdlog::warn("{}: no kernel for sizes outside the range passed. {}", job.title(), kernels_->first_error());
    } else {
      intervals.push_back(interval);
    }
  }

 private:
  void or_warn(const std::function<void()>& step) const {
    try {
      step();
    } catch (const std::exception& error) {
      spdlog::warn("{}: no kernel is stored for sizes outside the range: {}", session_.job.title(), error.what());
    }
  }

  Session& session_;
  std::optional<Kernels> kernels_;
  std::future<std::vector<Config>> choice_;
  std::vector<Config> configs_;
};

void log_time_sheets(const Session& session) {
  spdlog::debug("the tuner spent {}", TimeSheet::take().text());
  spdlog::debug("the worker spent {}", session.workshop.worker.take_time_sheet().text());
  spdlog::debug("{} compilers spent {:.1f} s", session.workshop.pool.thread_count(), session.kernels.compile_seconds());
}

}  // namespace

std::vector<Config> fallback_configs(const Job& job, const Candidates& widest) {
  std::vector<Config> configs = {widest.general()};
  const Config quick = widest.ranked(0, legal_cells(job).back().point).front();
  if (quick != configs.front()) configs.insert(configs.begin(), quick);
  return configs;
}

RowId tune(const Job& job, const Workshop& workshop) {
  spdlog::info("tuning {} on {}", job.title(), workshop.device.model);
  Session session(job, workshop);
  session.kernels.request(session.general);
  Fallback fallback(session);
  explore(session, [&] {
    // This check can be slow. Made first, it comes out of the search's share of the budget, not on top.
    holds_without_preconditions(session, session.kernels, session.general, job.problem.sizes);
    fallback.request();
  });
  std::vector<IntervalRow> intervals = tuned_intervals(session);
  fallback.append_to(intervals);
  workshop.store.set_intervals(session.tuning, job.problem.op.sizes, intervals);

  if (const size_t errors = session.kernels.error_count(); errors > 0) {
    spdlog::warn("{} candidates did not compile. {}", errors, session.kernels.first_error());
  }
  spdlog::info("tuned {} in {:.1f} s: {}", job.title(), session.clock.seconds(), session.referee.tally());
  log_time_sheets(session);
  return session.tuning;
}

}  // namespace tilewright::tuner
